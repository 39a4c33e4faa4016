{{- $name := include "raftmq.fullname" . -}}
# For clients. Any ready pod serves any command.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- include "raftmq.selector" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "raftmq.selector" . | nindent 4 }}
  ports:
    - name: redis
      port: {{ .Values.service.port }}
      targetPort: redis
    {{- if (.Values.sentinel).enabled }}
    - name: sentinel
      port: 26379
    {{- end }}
---
# Names the pods, ready or not, since none is ready until they have found each other.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-headless
  labels:
    {{- include "raftmq.selector" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "raftmq.selector" . | nindent 4 }}
  ports:
    - name: redis
      port: 6379
    - name: cluster
      port: 7379
    - name: http
      port: 9379
    {{- if (.Values.sentinel).enabled }}
    - name: sentinel
      port: 26379
    {{- end }}
{{- if (.Values.console).enabled }}
---
# A pod keeps its own sessions, and its console is most needed when no pod is ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-console
  labels:
    {{- include "raftmq.selector" . | nindent 4 }}
spec:
  type: {{ .Values.console.serviceType | default "ClusterIP" }}
  sessionAffinity: ClientIP
  publishNotReadyAddresses: true
  selector:
    {{- include "raftmq.selector" . | nindent 4 }}
  ports:
    - name: console
      port: 8379
{{- end }}
