# RQ workers on two queues. Scheduled jobs run only under --with-scheduler.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rq-worker
spec:
  selector:
    matchLabels: {app: rq-worker}
  template:
    metadata:
      labels: {app: rq-worker}
    spec:
      terminationGracePeriodSeconds: 600
      shareProcessNamespace: true
      containers:
        - name: worker
          image: example.com/rq-worker:1.0
          command: [rq, worker, --with-scheduler, "--url=redis://redis.default.svc:6379", high, default]
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: rq-worker
spec:
  scaleTargetRef:
    name: rq-worker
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
        redisLayout: rq
        redisQueue: high,default
        latencyTarget: 5m # 99% of jobs should finish within this, waiting included.
