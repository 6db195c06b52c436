# A consumer group on a Redis stream. Each consumer is named after its pod, so scale-in takes
# idle pods first.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: transcriber
spec:
  selector:
    matchLabels: {app: transcriber}
  template:
    metadata:
      labels: {app: transcriber}
    spec:
      terminationGracePeriodSeconds: 900
      shareProcessNamespace: true
      containers:
        - name: worker
          image: example.com/transcriber:1.0
          env:
            - name: CONSUMER_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: transcriber
spec:
  scaleTargetRef:
    name: transcriber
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
      metadata:
        scalerAddress: inferscale.inferscale.svc:6000
        queueSource: redis
        redisURL: redis://redis.default.svc:6379
        redisLayout: stream
        redisQueue: recordings
        redisGroup: transcribers
        queueTarget: "1"
