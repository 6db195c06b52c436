# An SQS queue, read through two of KEDA's aws-sqs-queue triggers, with learned sizing. Set the queue's
# visibility timeout above the longest job, or a running job counts as waiting again.
# It needs the chart's rbac.readKedaTriggers=true. See docs/guides/keda-triggers.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sqs-worker
spec:
  selector:
    matchLabels: {app: sqs-worker}
  template:
    metadata:
      labels: {app: sqs-worker}
    spec:
      terminationGracePeriodSeconds: 900
      shareProcessNamespace: true
      containers:
        - name: worker
          image: example.com/sqs-worker:1.0
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: sqs-worker
spec:
  podIdentity: {provider: aws} # KEDA's role needs sqs:GetQueueAttributes on the queue.
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: sqs-worker
spec:
  scaleTargetRef:
    name: sqs-worker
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
        kedaWaiting: waiting
        kedaTotal: total
        latencyTarget: 5m
        serviceTime: 40s # SQS does not count finished jobs, so their length cannot be learned.
    - name: waiting
      type: aws-sqs-queue
      authenticationRef: {name: sqs-worker}
      metadata:
        queueURL: https://sqs.us-east-1.amazonaws.com/123456789012/jobs
        awsRegion: us-east-1
        scaleOnInFlight: "false"
        # These two keep KEDA from scaling on this trigger itself.
        queueLength: "1000000000"
        activationQueueLength: "1000000000"
    - name: total
      type: aws-sqs-queue
      authenticationRef: {name: sqs-worker}
      metadata:
        queueURL: https://sqs.us-east-1.amazonaws.com/123456789012/jobs
        awsRegion: us-east-1
        queueLength: "1000000000"
        activationQueueLength: "1000000000"
