# Ringway beside an application, which finds Redis at 127.0.0.1:6380. Put in your own images and nodes, and
# create the Secret:
#     kubectl create secret generic redis-nodes --from-file=password
apiVersion: v1
kind: ConfigMap
metadata:
  name: ringway
data:
  fleet.yaml: |
    version: "1"
    workers: auto
    admin: 0.0.0.0:9380 # the kubelet probes the pod's own address
    watch: true
    log: {format: json}
    limits: {memory: 256MiB} # below the container's
    pools:
      main:
        listen: 127.0.0.1:6380
        mode: cache
        node_password: {env: NODE_PASSWORD}
        nodes:
          - {name: cache-01, address: "redis-0.redis:6379"}
          - {name: cache-02, address: "redis-1.redis:6379"}
          - {name: cache-03, address: "redis-2.redis:6379"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: application
spec:
  replicas: 2
  selector:
    matchLabels: {app: application}
  template:
    metadata:
      labels: {app: application}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9380"}
    spec:
      # A native sidecar (Kubernetes 1.29 and later) starts before the application and stops after it.
      initContainers:
        - name: ringway
          restartPolicy: Always
          image: registry.example.com/ringway:0.1.0
          env:
            - name: NODE_PASSWORD
              valueFrom:
                secretKeyRef: {name: redis-nodes, key: password}
          ports:
            - {name: ringway-admin, containerPort: 9380}
          startupProbe:
            httpGet: {path: /healthz, port: 9380}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: 9380}
            timeoutSeconds: 5
          # This takes the whole pod out of service. Drop it if the application can do without its cache.
          readinessProbe:
            httpGet: {path: /readyz, port: 9380}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 32Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # No subPath: a file mounted that way never sees the ConfigMap change.
            - {name: ringway-fleet, mountPath: /etc/ringway, readOnly: true}
      containers:
        - name: application
          image: registry.example.com/application:1.0.0
          env:
            - {name: REDIS_URL, value: "redis://127.0.0.1:6380"}
      volumes:
        - name: ringway-fleet
          configMap: {name: ringway}
