# inferscale beside the broker, with no chart and no access to Kubernetes.
#
# It must be in a pod that is always on. A sidecar of the scaled pods cannot wake them: at zero
# replicas there is no sidecar for KEDA to ask. The addresses here assume the namespace default.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: broker
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: broker}
  template:
    metadata:
      labels: {app: broker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # A Service named inferscale would set INFERSCALE_* variables.
      containers:
        - name: redis
          image: redis:7
        # It has no readiness probe, which would take the broker out of service with it.
        - name: inferscale
          image: example.com/inferscale:0.1.0
          args: [serve, "--grpc-address=:6000", --kubernetes=false, --allow-hosts=127.0.0.1]
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: broker
spec:
  selector: {app: broker}
  ports:
    - {name: redis, port: 6379}
    - {name: grpc, port: 6000}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: broker
spec:
  podSelector:
    matchLabels: {app: broker}
  ingress:
    - ports: [{port: 6379}]
      from: [{podSelector: {}}]
    - ports: [{port: 6000}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: keda}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: broker-worker
spec:
  selector:
    matchLabels: {app: broker-worker}
  template:
    metadata:
      labels: {app: broker-worker}
    spec:
      terminationGracePeriodSeconds: 600
      containers:
        - name: worker
          image: example.com/worker:1.0
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: broker-worker
spec:
  scaleTargetRef:
    name: broker-worker
  minReplicaCount: 0
  maxReplicaCount: 10
  cooldownPeriod: 0
  fallback: {failureThreshold: 3, replicas: 1, behavior: currentReplicasIfHigher}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 0}
  triggers:
    - type: external-push
      metadata:
        scalerAddress: broker.default.svc:6000
        queueSource: redis
        redisURL: redis://127.0.0.1:6379 # As the sidecar sees it.
        redisQueue: jobs
        redisProcessingList: jobs:running
        queueTarget: "1"
