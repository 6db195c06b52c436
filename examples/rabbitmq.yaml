# A GPU worker on a RabbitMQ queue, with learned sizing. Have it take one message at a time (a prefetch
# count of 1), and acknowledge each only when its job is done.
# It needs the chart's rbac.readSecrets=true. inferscale's user needs the tag management, and the configure
# right on the queue: see docs/guides/rabbitmq.md.
apiVersion: v1
kind: Secret
metadata:
  name: upscaler-rabbitmq
stringData:
  url: amqp://inferscale:replace-me@rabbitmq.default.svc:5672/
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: upscaler-rabbitmq
spec:
  secretTargetRef:
    - {parameter: rabbitmqURL, name: upscaler-rabbitmq, key: url} # KEDA's name, host, works too.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: upscaler
spec:
  selector:
    matchLabels: {app: upscaler}
  template:
    metadata:
      labels: {app: upscaler}
    spec:
      terminationGracePeriodSeconds: 900
      shareProcessNamespace: true
      containers:
        - name: worker
          image: example.com/upscaler:1.0
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: upscaler
spec:
  scaleTargetRef:
    name: upscaler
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
        rabbitmqManagementURL: http://rabbitmq.default.svc:15672
        rabbitmqQueue: images
        latencyTarget: 3m # 99% of jobs should finish within this, waiting included.
      authenticationRef:
        name: upscaler-rabbitmq
