# Celery workers on RabbitMQ. inferscale logs in with the workers' own URL, whose user needs the tag
# management. Celery's defaults work, but lose the task of a worker that crashes. To have it run again, set
# task_acks_late = True in the app, and keep RabbitMQ's consumer_timeout above the longest task.
apiVersion: v1
kind: Secret
metadata:
  name: celery-rabbitmq
stringData:
  url: amqp://celery:replace-me@rabbitmq.default.svc:5672//
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: celery-rabbitmq
spec:
  selector:
    matchLabels: {app: celery-rabbitmq}
  template:
    metadata:
      labels: {app: celery-rabbitmq}
    spec:
      terminationGracePeriodSeconds: 900
      shareProcessNamespace: true
      containers:
        - name: worker
          image: example.com/celery-worker:1.0
          command: [celery, --app=tasks, worker, --queues=gpu, --concurrency=1, --prefetch-multiplier=1]
          env:
            - name: CELERY_BROKER_URL
              valueFrom:
                secretKeyRef: {name: celery-rabbitmq, key: url}
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: celery-rabbitmq
spec:
  scaleTargetRef:
    name: celery-rabbitmq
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
        queueSource: rabbitmq
        rabbitmqURLFromEnv: CELERY_BROKER_URL
        rabbitmqManagementURL: http://rabbitmq.default.svc:15672
        rabbitmqLayout: celery
        rabbitmqQueue: gpu
        latencyTarget: 10m # 99% of jobs should finish within this, waiting included.
