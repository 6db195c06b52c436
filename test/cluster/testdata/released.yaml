# examples/learned-sizing.yaml as it was first published. Users still run its cooldownPeriod of 0 and its fallback.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: render
spec:
  selector:
    matchLabels: {app: render}
  template:
    metadata:
      labels: {app: render}
    spec:
      terminationGracePeriodSeconds: 210
      containers:
        - name: worker
          image: example.com/render:1.0
          command: [celery, --app=tasks, worker, --queues=images, --concurrency=1, --prefetch-multiplier=1]
          env:
            - name: CELERY_BROKER_URL
              value: redis://redis.default.svc:6379
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: render
spec:
  scaleTargetRef:
    name: render
  minReplicaCount: 0
  maxReplicaCount: 20
  cooldownPeriod: 0
  pollingInterval: 5 # KEDA goes to zero only on a poll.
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
        redisLayout: celery
        redisQueue: images
        latencyTarget: 3m # 99% of jobs should finish within this, waiting included.
