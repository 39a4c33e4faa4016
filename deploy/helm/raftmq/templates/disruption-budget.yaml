{{- if .Values.podDisruptionBudget.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "raftmq.fullname" . }}
  labels:
    {{- include "raftmq.selector" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "raftmq.selector" . | nindent 6 }}
{{- end }}
