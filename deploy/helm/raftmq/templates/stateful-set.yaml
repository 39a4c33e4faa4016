{{- $name := include "raftmq.fullname" . -}}
{{- range $index, $set := include "raftmq.sets" . | splitList " " }}
{{- with set $ "Shard" (add1 $index) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $set }}
  labels:
    {{- include "raftmq.selector" . | nindent 4 }}
spec:
  # The pod template does not depend on this, so a resize restarts no pod.
  replicas: {{ .Values.replicaCount }}
  serviceName: {{ $name }}-headless
  # One pod alone never becomes ready, so they must not wait for each other.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- /* A selector cannot change, and the first set may have been a plain cluster. */}}
      {{- include (eq $index 0 | ternary "raftmq.selector" "raftmq.shardSelector") . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "raftmq.shardSelector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- with include "raftmq.password" . }}
      {{- /* A node reads its password once, so a new one must restart the pods. */}}
      {{- $_ := set $annotations "checksum/password" (print $.Release.Namespace $name . | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      # A Service named raftmq would otherwise set RAFTMQ_PORT and the like.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      affinity:
        {{- with .Values.nodeAffinity }}
        nodeAffinity:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        podAntiAffinity:
          {{- if eq .Values.podAntiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- include "raftmq.shardSelector" . | nindent 18 }}
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "raftmq.shardSelector" . | nindent 20 }}
          {{- end }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: {{ .Values.zoneSpread }}
          labelSelector:
            matchLabels:
              {{- include "raftmq.shardSelector" . | nindent 14 }}
      containers:
        - name: raftmq
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion | include "raftmq.text" }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          # Variables rather than flags, so that `kubectl exec … raftmq status` has them too.
          env:
            {{- include "raftmq.env" . | nindent 12 }}
          ports:
            - name: redis
              containerPort: 6379
            - name: cluster
              containerPort: 7379
            - name: http
              containerPort: 9379
            {{- if (.Values.sentinel).enabled }}
            - name: sentinel
              containerPort: 26379
            {{- end }}
            {{- if (.Values.console).enabled }}
            - name: console
              containerPort: 8379
            {{- end }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
            # Longer than an election, so that one does not empty the Service.
            failureThreshold: 3
          livenessProbe:
            httpGet:
              path: /livez
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- include "raftmq.resources" . | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - name: data
              mountPath: /data
            - name: auth
              mountPath: /etc/raftmq/auth
              readOnly: true
            {{- if .Values.tls.clientSecret }}
            - name: tls
              mountPath: /etc/raftmq/tls
              readOnly: true
            {{- end }}
            {{- if .Values.tls.clientAuthoritySecret }}
            - name: client-authority
              mountPath: /etc/raftmq/client-authority
              readOnly: true
            {{- end }}
            {{- if .Values.tls.clusterSecret }}
            - name: cluster-tls
              mountPath: /etc/raftmq/cluster-tls
              readOnly: true
            {{- end }}
      volumes:
        {{- $auth := .Values.auth }}
        - name: auth
          projected:
            sources:
              - secret:
                  name: {{ $auth.existingSecret | default $name }}
                  items:
                    - key: {{ empty $auth.existingSecret | ternary "password" $auth.existingSecretPasswordKey }}
                      path: password
              - secret:
                  name: {{ $auth.existingClusterSecret | default $name }}
                  items:
                    - key: {{ empty $auth.existingClusterSecret | ternary "cluster-secret" $auth.existingClusterSecretKey }}
                      path: cluster-secret
        {{- with .Values.tls.clientSecret }}
        - name: tls
          secret:
            secretName: {{ . }}
        {{- end }}
        {{- with .Values.tls.clientAuthoritySecret }}
        - name: client-authority
          secret:
            secretName: {{ . }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
        {{- with .Values.tls.clusterSecret }}
        - name: cluster-tls
          secret:
            secretName: {{ . }}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
{{- end }}
{{- end }}
