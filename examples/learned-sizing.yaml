# Celery workers with a latency target in place of queueTarget: inferscale learns how long jobs and
# cold starts take, and works out the replicas and how long to keep them. A start ends when the pod
# turns ready, so the readiness probe matters. celery.yaml has the settings for the app.
#
# Scale-in takes idle pods first, and keeps a busy one whose job could outlast the grace period. Any other
# may be stopped and left to finish its job, so the grace period covers the target.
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
      shareProcessNamespace: true # As PID 1, a worker that is still starting would ignore SIGTERM.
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
        redisLayout: celery
        redisQueue: images
        latencyTarget: 3m # 99% of jobs should finish within this, waiting included.
