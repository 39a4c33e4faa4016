{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "raftmq.fullname" . }}
  labels:
    {{- include "raftmq.selector" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "raftmq.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 7379
      from:
        - podSelector:
            matchLabels:
              {{- include "raftmq.selector" . | nindent 14 }}
    - ports:
        - port: 6379
        {{- if (.Values.sentinel).enabled }}
        - port: 26379
        {{- end }}
      {{- with .Values.networkPolicy.clientsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports:
        - port: 9379
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if (.Values.console).enabled }}
    - ports:
        - port: 8379
      {{- with .Values.networkPolicy.consoleFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
