# A GPU worker on a Redis list that scales to zero.
#
# The worker takes a job with BLMOVE jobs jobs:running RIGHT LEFT and removes it with LREM when it
# is done, so that a running job still counts. On SIGTERM it finishes its job and exits.
# The Deployment has no spec.replicas, which every apply would reset.
apiVersion: v1
kind: Secret
metadata:
  name: worker-redis
stringData:
  password: replace-me
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      terminationGracePeriodSeconds: 630 # Longer than the longest job.
      shareProcessNamespace: true # As PID 1, a worker that is still starting would ignore SIGTERM.
      containers:
        - name: worker
          image: example.com/worker:1.0
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: worker-redis, key: password}
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef:
    name: worker
  minReplicaCount: 0
  maxReplicaCount: 10
  pollingInterval: 5 # KEDA goes to zero only on a poll.
  cooldownPeriod: 30 # Above the poll, so that an edit cannot zero a busy fleet. It adds to scaleDownCooldown.
  # There is no fallback. While Redis cannot be read, the replicas stay as they are.
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 0} # The default would add 5 minutes.
  triggers:
    - type: external-push # Wakes at once, not at the next poll.
      metadata:
        scalerAddress: inferscale.inferscale.svc:6000
        queueSource: redis
        redisURL: redis://redis.default.svc:6379
        redisPasswordFromEnv: REDIS_PASSWORD # KEDA reads it from the worker's container.
        redisQueue: jobs
        redisProcessingList: jobs:running
        queueTarget: "2" # Waiting plus running jobs per replica.
        serviceTime: 5m
        scaleDownCooldown: 5m
