{{- if .Values.serviceMonitor.enabled -}}
# Only the headless Service has this port, so unready pods are scraped too, and none twice.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "raftmq.fullname" . }}
  labels:
    {{- include "raftmq.selector" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "raftmq.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # The dashboard tells clusters apart by their job, and the alerts look for "raftmq" in it.
      relabelings:
        - action: replace
          targetLabel: job
          replacement: raftmq/{{ .Release.Namespace }}/{{ include "raftmq.fullname" . }}
{{- end }}
