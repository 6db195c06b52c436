# KEDA and inferscale prove themselves to each other. Install the chart with TLS, and create the
# Secret inferscale-client in this namespace: docs/start/install.md shows both.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: inferscale
spec:
  secretTargetRef:
    - {parameter: caCert, name: inferscale-client, key: ca.crt}
    - {parameter: tlsClientCert, name: inferscale-client, key: tls.crt}
    - {parameter: tlsClientKey, name: inferscale-client, key: tls.key}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tls-worker
spec:
  selector:
    matchLabels: {app: tls-worker}
  template:
    metadata:
      labels: {app: tls-worker}
    spec:
      terminationGracePeriodSeconds: 600
      shareProcessNamespace: true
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
  name: tls-worker
spec:
  scaleTargetRef:
    name: tls-worker
  minReplicaCount: 0
  maxReplicaCount: 10
  pollingInterval: 5
  cooldownPeriod: 30
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 0}
  triggers:
    - type: external-push
      authenticationRef:
        name: inferscale
      metadata:
        scalerAddress: inferscale.inferscale.svc:6000
        queueSource: redis
        redisURL: redis://redis.default.svc:6379
        redisQueue: jobs
        redisProcessingList: jobs:running
        queueTarget: "1"
