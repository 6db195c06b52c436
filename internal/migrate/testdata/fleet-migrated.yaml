# Three workloads on plain KEDA.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: transcribe
  namespace: ml
spec:
  template:
    spec:
      containers:
      - name: worker
        image: example.com/transcribe:1.0
        command: [celery, -A, tasks, worker, -Q, "gpu,urgent", --concurrency=2]
        env:
        - name: REDIS_ADDRESS
          value: redis.ml.svc:6379
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: transcribe
  namespace: ml
spec:
  scaleTargetRef:
    name: transcribe

  pollingInterval: 5   # Seconds.
  cooldownPeriod: 30
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 0
  # The broker.
  triggers:
  - type: external-push
    metadata:
      scalerAddress: inferscale.inferscale.svc:6000
      queueSource: redis
      concurrency: "2"
      scaleDownCooldown: 10m
      redisLayout: celery
      # Celery's own Redis.
      redisURLFromEnv: REDIS_ADDRESS
      redisQueue: "gpu,urgent"  # The queue.
      queueTarget: "6"
      redisDatabase: "1"
  - type: cron
    metadata: {timezone: UTC, start: 0 8 * * *, end: 0 9 * * *, desiredReplicas: "1"}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: embed, namespace: ml}
spec:
  scaleTargetRef: {name: embed}
  minReplicaCount: 1
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 0
    restoreToOriginalReplicaCount: true
  triggers:
    - type: external-push
      metadata:
        scalerAddress: inferscale.inferscale.svc:6000
        queueSource: keda
        queueTarget: "3"
        kedaTotal: aws-sqs-queue
    # KEDA has the cloud identity.
    - name: aws-sqs-queue
      type: aws-sqs-queue
      authenticationRef:
        name: aws
      metadata:
        activationQueueLength: "1000000000"
        queueURL: https://sqs.us-east-1.amazonaws.com/123456789012/jobs
        awsRegion: us-east-1
        queueLength: "1000000000"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata:
  name: fine-tune
  namespace: ml
spec:
  jobTargetRef:
    template:
      spec:
        containers: [{name: job, image: example.com/fine-tune:1.0}]
  rollout:
    strategy: gradual
  triggers:
    - type: external
      metadata:
        scalerAddress: inferscale.inferscale.svc:6000
        queueSource: prometheus
        prometheusURL: http://prometheus.monitoring.svc:9090
        queueQuery: |
          sum(jobs_waiting{queue="tune"})
        queueTarget: "1"
