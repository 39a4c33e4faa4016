{{- define "raftmq.name" -}}
{{ .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{/* A longer name would not fit in the revision label that Kubernetes puts on the pods. */}}
{{- define "raftmq.fullname" -}}
{{- $name := include "raftmq.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 52 | trimSuffix "-" }}
{{- end }}

{{/* The StatefulSets, one for each shard. The first keeps the name that it has in a plain cluster. */}}
{{- define "raftmq.sets" -}}
{{- $name := include "raftmq.fullname" . }}
{{- $name }}
{{- range untilStep 2 (int (add1 (.Values.shards | default 0))) 1 }} {{ $name | trunc 48 | trimSuffix "-" }}-s{{ . }}{{ end }}
{{- end }}

{{/* The pods of the StatefulSet of `.Shard`, which counts from 1. */}}
{{- define "raftmq.shardSelector" -}}
{{ include "raftmq.selector" . }}
{{- if .Values.shards }}
app.kubernetes.io/component: shard-{{ .Shard }}
{{- end }}
{{- end }}

{{- define "raftmq.selector" -}}
app.kubernetes.io/name: {{ include "raftmq.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* A values file gives numbers as floats, which would print with an exponent. */}}
{{- define "raftmq.text" -}}
{{ kindIs "float64" . | ternary (int64 .) . }}
{{- end }}

{{/* A password that is left blank is nil, which only `get` turns into an empty string. */}}
{{- define "raftmq.password" -}}
{{- $password := get .Values.auth "password" }}
{{- if and (not (kindIs "string" $password)) (gt (len (include "raftmq.text" $password)) 15) }}
{{- fail "auth.password is a number too long to keep its digits: quote it, or use --set-string" }}
{{- end }}
{{- include "raftmq.text" $password }}
{{- end }}

{{/* `helm upgrade --reuse-values` does not bring in the default of a value that the old chart lacked. */}}
{{- define "raftmq.clientBuffersMiB" -}}
{{- .Values.clientBuffersMiB | default 256 | int }}
{{- end }}

{{- define "raftmq.resources" -}}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- if not (or ($resources.requests).memory ($resources.limits).memory) }}
{{- $request := dict "memory" (printf "%dMi" (add .Values.memoryMiB 320)) }}
{{- $limit := dict "memory" (printf "%dMi" (add .Values.memoryMiB (include "raftmq.clientBuffersMiB" .) 352 224)) }}
{{- $resources = merge $resources (dict "requests" $request "limits" $limit) }}
{{- end }}
{{- toYaml $resources }}
{{- end }}
