# Rendered from deploy/helm/raftmq. It needs a Secret named raftmq: see docs/kubernetes.md.
# To render it again: UPDATE_GOLDENFILES=1 scripts/test --test cluster chart
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: raftmq
  labels:
    app.kubernetes.io/name: "raftmq"
    app.kubernetes.io/instance: "raftmq"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: "raftmq"
      app.kubernetes.io/instance: "raftmq"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: raftmq
  labels:
    app.kubernetes.io/name: "raftmq"
    app.kubernetes.io/instance: "raftmq"
---
# The nodes read how many of them there should be.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: raftmq
  labels:
    app.kubernetes.io/name: "raftmq"
    app.kubernetes.io/instance: "raftmq"
rules:
  - apiGroups: [apps]
    resources: [statefulsets]
    resourceNames: [raftmq]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: raftmq
  labels:
    app.kubernetes.io/name: "raftmq"
    app.kubernetes.io/instance: "raftmq"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: raftmq
subjects:
  - kind: ServiceAccount
    name: raftmq
---
# For clients. Any ready pod serves any command.
apiVersion: v1
kind: Service
metadata:
  name: raftmq
  labels:
    app.kubernetes.io/name: "raftmq"
    app.kubernetes.io/instance: "raftmq"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: "raftmq"
    app.kubernetes.io/instance: "raftmq"
  ports:
    - name: redis
      port: 6379
      targetPort: redis
---
# Names the pods, ready or not, since none is ready until they have found each other.
apiVersion: v1
kind: Service
metadata:
  name: raftmq-headless
  labels:
    app.kubernetes.io/name: "raftmq"
    app.kubernetes.io/instance: "raftmq"
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: "raftmq"
    app.kubernetes.io/instance: "raftmq"
  ports:
    - name: redis
      port: 6379
    - name: cluster
      port: 7379
    - name: http
      port: 9379
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: raftmq
  labels:
    app.kubernetes.io/name: "raftmq"
    app.kubernetes.io/instance: "raftmq"
spec:
  # The pod template does not depend on this, so a resize restarts no pod.
  replicas: 3
  serviceName: raftmq-headless
  # One pod alone never becomes ready, so they must not wait for each other.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: "raftmq"
      app.kubernetes.io/instance: "raftmq"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: "raftmq"
        app.kubernetes.io/instance: "raftmq"
    spec:
      serviceAccountName: raftmq
      # A Service named raftmq would otherwise set RAFTMQ_PORT and the like.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: "raftmq"
                    app.kubernetes.io/instance: "raftmq"
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: "raftmq"
              app.kubernetes.io/instance: "raftmq"
      containers:
        - name: raftmq
          image: "raftmq:0.2.0"
          imagePullPolicy: IfNotPresent
          args: [serve]
          # Variables rather than flags, so that `kubectl exec … raftmq status` has them too.
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: RAFTMQ_STATEFUL_SET
              value: raftmq
            - name: RAFTMQ_ADVERTISE
              value: $(POD_NAME).raftmq-headless.$(POD_NAMESPACE).svc.cluster.local:7379
            - name: RAFTMQ_PEERS
              value: $(RAFTMQ_ADVERTISE)
            - name: RAFTMQ_LISTEN
              value: "0.0.0.0:6379"
            - name: RAFTMQ_CLUSTER_LISTEN
              value: "0.0.0.0:7379"
            - name: RAFTMQ_HTTP_LISTEN
              value: "0.0.0.0:9379"
            - name: RAFTMQ_DATA_DIR
              value: /data
            - name: RAFTMQ_MEMORY
              value: 192MiB
            - name: RAFTMQ_CLIENT_BUFFERS
              value: 256MiB
            - name: RAFTMQ_LOG_FORMAT
              value: plain
            # Time for the Service to stop sending new clients to a pod that is being deleted.
            - name: RAFTMQ_SHUTDOWN_DELAY
              value: 3s
            - name: RAFTMQ_PASSWORD_FILE
              value: /etc/raftmq/auth/password
            - name: RAFTMQ_CLUSTER_SECRET_FILE
              value: /etc/raftmq/auth/cluster-secret
          ports:
            - name: redis
              containerPort: 6379
            - name: cluster
              containerPort: 7379
            - name: http
              containerPort: 9379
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
            limits:
              memory: 1024Mi
            requests:
              cpu: 250m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: data
              mountPath: /data
            - name: auth
              mountPath: /etc/raftmq/auth
              readOnly: true
      volumes:
        - name: auth
          projected:
            sources:
              - secret:
                  name: raftmq
                  items:
                    - key: password
                      path: password
              - secret:
                  name: raftmq
                  items:
                    - key: cluster-secret
                      path: cluster-secret
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
