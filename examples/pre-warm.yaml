# Celery workers that are warm when the working day begins. KEDA's cron trigger asks for three replicas
# from a quarter of an hour before it, and inferscale for as many as the work needs. The higher count
# wins, so the workload still grows by day, and wakes from zero by night.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: caption
spec:
  selector:
    matchLabels: {app: caption}
  template:
    metadata:
      labels: {app: caption}
    spec:
      terminationGracePeriodSeconds: 210
      shareProcessNamespace: true
      containers:
        - name: worker
          image: example.com/caption:1.0
          command: [celery, --app=tasks, worker, --queues=captions, --concurrency=1, --prefetch-multiplier=1]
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
  name: caption
spec:
  scaleTargetRef:
    name: caption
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
        redisQueue: captions
        latencyTarget: 3m # 99% of jobs should finish within this, waiting included.
    - type: cron
      metadata:
        timezone: Europe/Berlin
        start: 45 7 * * 1-5 # Early enough for a node to be added, and a pod to start.
        end: 0 18 * * 1-5
        desiredReplicas: "3"
