# Celery workers on a Redis broker. With a prefetch multiplier of 1, a worker leaves waiting tasks to
# new pods. So that a killed worker's task runs again, set both of these in the app:
#
#   task_acks_late = True
#   broker_transport_options = {"visibility_timeout": 1200}  # Seconds, above the longest task.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: celery-worker
spec:
  selector:
    matchLabels: {app: celery-worker}
  template:
    metadata:
      labels: {app: celery-worker}
    spec:
      terminationGracePeriodSeconds: 900
      shareProcessNamespace: true # As PID 1, a worker that is still starting would ignore SIGTERM.
      containers:
        - name: worker
          image: example.com/celery-worker:1.0
          command: [celery, --app=tasks, worker, --queues=gpu, --concurrency=1, --prefetch-multiplier=1]
          env:
            - name: CELERY_BROKER_URL
              value: redis://redis.default.svc:6379/0
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: celery-worker
spec:
  scaleTargetRef:
    name: celery-worker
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
        redisURLFromEnv: CELERY_BROKER_URL
        redisLayout: celery
        redisQueue: gpu
        latencyTarget: 10m # 99% of jobs should finish within this, waiting included.
