# An Azure Service Bus queue, read through KEDA's azure-servicebus trigger. This file has not been run
# against Service Bus.
# It needs the chart's rbac.readKedaTriggers=true. See docs/guides/keda-triggers.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: service-bus-worker
spec:
  selector:
    matchLabels: {app: service-bus-worker}
  template:
    metadata:
      labels: {app: service-bus-worker}
    spec:
      terminationGracePeriodSeconds: 900
      shareProcessNamespace: true
      containers:
        - name: worker
          image: example.com/service-bus-worker:1.0
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: service-bus-worker
spec:
  podIdentity: {provider: azure-workload}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: service-bus-worker
spec:
  scaleTargetRef:
    name: service-bus-worker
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
        kedaTotal: active
        queueTarget: "1"
        # Keep this above the longest job, unless you have seen that the active count includes locked messages.
        scaleDownCooldown: 10m
    - name: active
      type: azure-servicebus
      authenticationRef: {name: service-bus-worker}
      metadata:
        namespace: example
        queueName: jobs
        # These two keep KEDA from scaling on this trigger itself.
        messageCount: "1000000000"
        activationMessageCount: "1000000000"
