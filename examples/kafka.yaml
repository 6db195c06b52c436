# A Kafka consumer group, read through KEDA's kafka trigger. Have the workers commit only after a job
# ends (enable.auto.commit=false), or the lag leaves out running jobs, and start from the earliest offset.
# It needs the chart's rbac.readKedaTriggers=true. See docs/guides/keda-triggers.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kafka-worker
spec:
  selector:
    matchLabels: {app: kafka-worker}
  template:
    metadata:
      labels: {app: kafka-worker}
    spec:
      terminationGracePeriodSeconds: 900
      shareProcessNamespace: true
      containers:
        - name: worker
          image: example.com/kafka-worker:1.0
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: kafka-worker
spec:
  scaleTargetRef:
    name: kafka-worker
  minReplicaCount: 0
  maxReplicaCount: 12 # The topic's partitions. A pod beyond them would get no work.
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
        queueTarget: "2"
        concurrency: "1"
    - name: lag
      type: kafka
      metadata:
        bootstrapServers: kafka.default.svc:9092
        topic: jobs
        consumerGroup: workers
        offsetResetPolicy: earliest
        # These two keep KEDA from scaling on this trigger itself.
        lagThreshold: "1000000000"
        activationLagThreshold: "1000000000"
