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

  pollingInterval: 30   # Seconds.
  cooldownPeriod: 600
  fallback:
    failureThreshold: 3
    replicas: 2
  # The broker.
  triggers:
  - metricType: AverageValue
    type: redis
    metadata:
      # Celery's own Redis.
      addressFromEnv: REDIS_ADDRESS
      listName: 'gpu'  # The queue.
      listLength: "4"
      databaseIndex: "1"
      enableTLS: "false"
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
    restoreToOriginalReplicaCount: true
  triggers:
    # KEDA has the cloud identity.
    - type: aws-sqs-queue
      useCachedMetrics: true
      authenticationRef:
        name: aws
      metadata:
        queueURL: https://sqs.us-east-1.amazonaws.com/123456789012/jobs
        awsRegion: us-east-1
        queueLength: "3"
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
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: |
          sum(jobs_waiting{queue="tune"})
        threshold: "1"
        ignoreNullValues: "false"
