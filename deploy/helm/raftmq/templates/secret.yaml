{{- $auth := .Values.auth }}
{{- if and $auth.password $auth.existingSecret }}
{{- fail "give auth.password or auth.existingSecret, not both" }}
{{- end }}
{{- $name := include "raftmq.fullname" . }}
{{- if not (and $auth.existingSecret $auth.existingClusterSecret) }}
{{- if has $name (list $auth.existingSecret $auth.existingClusterSecret) }}
{{- fail (printf "the chart makes a Secret named %s: rename yours, or give both auth.existingSecret and auth.existingClusterSecret" $name) }}
{{- end }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels:
    {{- include "raftmq.selector" . | nindent 4 }}
data:
  {{- if not $auth.existingSecret }}
  password: {{ include "raftmq.password" . | b64enc | default (get $kept "password") | default (randAlphaNum 32 | b64enc) | quote }}
  {{- end }}
  {{- if not $auth.existingClusterSecret }}
  cluster-secret: {{ get $kept "cluster-secret" | default (randAlphaNum 32 | b64enc) | quote }}
  {{- end }}
{{- end }}
