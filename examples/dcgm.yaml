# A queue worker that also grows when its GPUs' memory fills. This suits memory that follows load,
# not a server such as vLLM that takes it all at start-up.
#
# The address is that of the chart's agent (gpuAgent.enabled=true). A headless Service over
# dcgm-exporter works too.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: diffusion
spec:
  selector:
    matchLabels: {app: diffusion}
  template:
    metadata:
      labels: {app: diffusion}
    spec:
      terminationGracePeriodSeconds: 300
      shareProcessNamespace: true
      containers:
        - name: worker
          image: example.com/diffusion:1.0
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: diffusion
spec:
  scaleTargetRef:
    name: diffusion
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
        redisQueue: prompts
        redisProcessingList: prompts:running
        queueTarget: "4"
        gpuMemorySource: dcgm
        dcgmAddresses: inferscale-gpu-agent.inferscale.svc:9400
