{{- define "raftmq.name" -}}
{{ .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{/* A longer name would not fit in the revision label that Kubernetes puts on the pods. */}}
{{- define "raftmq.fullname" -}}
{{- $name := include "raftmq.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "raftmq.selector" -}}
app.kubernetes.io/name: {{ include "raftmq.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* A values file gives numbers as floats, which would print with an exponent. */}}
{{- define "raftmq.password" -}}
{{ kindIs "float64" .Values.auth.password | ternary (int64 .Values.auth.password) .Values.auth.password }}
{{- end }}

{{- define "raftmq.resources" -}}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- if not (or (dig "requests" "memory" "" $resources) (dig "limits" "memory" "" $resources)) }}
{{- $request := dict "memory" (printf "%dMi" (add .Values.memoryMiB 320)) }}
{{- $limit := dict "memory" (printf "%dMi" (add .Values.memoryMiB 832)) }}
{{- $resources = merge $resources (dict "requests" $request "limits" $limit) }}
{{- end }}
{{- toYaml $resources }}
{{- end }}
