# A durable NATS JetStream consumer, read through KEDA's nats-jetstream trigger, with learned sizing. Have
# the workers acknowledge a message only after its job ends.
# It needs the chart's rbac.readKedaTriggers=true. See docs/guides/keda-triggers.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nats-worker
spec:
  selector:
    matchLabels: {app: nats-worker}
  template:
    metadata:
      labels: {app: nats-worker}
    spec:
      terminationGracePeriodSeconds: 900
      shareProcessNamespace: true
      containers:
        - name: worker
          image: example.com/nats-worker:1.0
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: nats-worker
spec:
  scaleTargetRef:
    name: nats-worker
  minReplicaCount: 0
  maxReplicaCount: 10
  pollingInterval: 5
  cooldownPeriod: 30
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 0}
  # Add no fallback and no scalingModifiers: either would change what inferscale reads.
  triggers:
    - type: external-push
      metadata:
        scalerAddress: inferscale.inferscale.svc:6000
        queueSource: keda
        kedaTotal: lag
        latencyTarget: 3m
        serviceTime: 30s # KEDA does not count finished jobs, so their length cannot be learned.
    - name: lag
      type: nats-jetstream
      metadata:
        natsServerMonitoringEndpoint: nats.default.svc:8222
        account: $G
        stream: jobs
        consumer: workers
        # These two keep KEDA from scaling on this trigger itself.
        lagThreshold: "1000000000"
        activationLagThreshold: "1000000000"
