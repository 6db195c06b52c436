# BullMQ workers. Pass WORKER_NAME as the Worker's name option, so that a job can be traced to its
# pod, and call worker.close() on SIGTERM.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bullmq-worker
spec:
  selector:
    matchLabels: {app: bullmq-worker}
  template:
    metadata:
      labels: {app: bullmq-worker}
    spec:
      terminationGracePeriodSeconds: 300
      shareProcessNamespace: true
      containers:
        - name: worker
          image: example.com/bullmq-worker:1.0
          env:
            - name: WORKER_NAME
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
  name: bullmq-worker
spec:
  scaleTargetRef:
    name: bullmq-worker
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
        redisLayout: bullmq
        redisQueue: images
        latencyTarget: 3m # 99% of jobs should finish within this, waiting included.
        concurrency: "2" # The Worker's concurrency option.
