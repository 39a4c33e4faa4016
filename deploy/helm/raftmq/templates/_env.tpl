{{- define "raftmq.env" -}}
{{- $name := include "raftmq.fullname" . -}}
- name: POD_NAME
  valueFrom:
    fieldRef:
      fieldPath: metadata.name
- name: POD_NAMESPACE
  valueFrom:
    fieldRef:
      fieldPath: metadata.namespace
{{- $sets := include "raftmq.sets" . | splitList " " }}
- name: RAFTMQ_STATEFUL_SET
  value: {{ index $sets (sub .Shard 1) }}
{{- if .Values.shards }}
- name: RAFTMQ_SHARD
  value: shard-{{ .Shard }}
{{- /* They name only earlier shards, so that a new shard restarts no pod. */}}
- name: RAFTMQ_SHARD_SEEDS
  value: "{{ range slice $sets 0 (sub .Shard 1) }}{{ . }}-0.{{ $name }}-headless.$(POD_NAMESPACE).svc.{{ $.Values.clusterDomain }}:7379,{{ end }}"
{{- end }}
- name: RAFTMQ_ADVERTISE
  value: $(POD_NAME).{{ $name }}-headless.$(POD_NAMESPACE).svc.{{ .Values.clusterDomain }}:7379
- name: RAFTMQ_PEERS
  value: $(RAFTMQ_ADVERTISE)
- name: RAFTMQ_LISTEN
  value: "{{ .Values.listenHost }}:6379"
- name: RAFTMQ_CLUSTER_LISTEN
  value: "{{ .Values.listenHost }}:7379"
- name: RAFTMQ_HTTP_LISTEN
  value: "{{ .Values.listenHost }}:9379"
{{- if (.Values.sentinel).enabled }}
- name: RAFTMQ_SENTINEL_LISTEN
  value: "{{ .Values.listenHost }}:26379"
{{- end }}
{{- if (.Values.console).enabled }}
- name: RAFTMQ_CONSOLE_LISTEN
  value: "{{ .Values.listenHost }}:8379"
{{- end }}
- name: RAFTMQ_DATA_DIR
  value: /data
- name: RAFTMQ_MEMORY
  value: {{ int .Values.memoryMiB }}MiB
- name: RAFTMQ_CLIENT_BUFFERS
  value: {{ include "raftmq.clientBuffersMiB" . }}MiB
- name: RAFTMQ_LOG_FORMAT
  value: {{ .Values.logFormat }}
# Time for the Service to stop sending new clients to a pod that is being deleted.
- name: RAFTMQ_SHUTDOWN_DELAY
  value: 3s
- name: RAFTMQ_PASSWORD_FILE
  value: /etc/raftmq/auth/password
- name: RAFTMQ_CLUSTER_SECRET_FILE
  value: /etc/raftmq/auth/cluster-secret
{{- if .Values.tls.clientSecret }}
- name: RAFTMQ_TLS_CERT_FILE
  value: /etc/raftmq/tls/tls.crt
- name: RAFTMQ_TLS_KEY_FILE
  value: /etc/raftmq/tls/tls.key
{{- end }}
{{- if .Values.tls.clientAuthoritySecret }}
{{- if not .Values.tls.clientSecret }}{{ fail "tls.clientAuthoritySecret needs tls.clientSecret" }}{{ end }}
- name: RAFTMQ_TLS_CA_FILE
  value: /etc/raftmq/client-authority/ca.crt
{{- end }}
{{- if .Values.tls.clusterSecret }}
- name: RAFTMQ_CLUSTER_TLS_CERT_FILE
  value: /etc/raftmq/cluster-tls/tls.crt
- name: RAFTMQ_CLUSTER_TLS_KEY_FILE
  value: /etc/raftmq/cluster-tls/tls.key
- name: RAFTMQ_CLUSTER_TLS_CA_FILE
  value: /etc/raftmq/cluster-tls/ca.crt
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}
