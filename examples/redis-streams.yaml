# A consumer group on a Redis stream. Each consumer is named after its pod, so scale-in can take
# idle pods first. protectBusyPods needs the chart's rbac.patchPods=true.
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
  cooldownPeriod: 0
  fallback: {failureThreshold: 3, replicas: 1, behavior: currentReplicasIfHigher}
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
        protectBusyPods: "true"
