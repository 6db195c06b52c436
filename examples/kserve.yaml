# vLLM under a KServe later than 0.20. KServe makes the Deployment chat-kserve, and copies scaling.keda
# into the ScaledObject chat-kserve-keda, which is the name to give inferscale explain.
#
# docs/guides/kubernetes.md has the notes on prefill and decode, and on KServe 0.20 and earlier.
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata:
  name: chat
spec:
  model:
    uri: hf://Qwen/Qwen3-8B
    name: Qwen/Qwen3-8B
  router:
    gateway: {}
    route: {}
    scheduler: {}
  template:
    terminationGracePeriodSeconds: 300 # Longer than the longest request.
    containers:
      - name: main
        resources:
          limits: {nvidia.com/gpu: 1}
  scaling:
    minReplicas: 1
    maxReplicas: 8
    keda:
      advanced:
        horizontalPodAutoscalerConfig:
          behavior:
            scaleDown: {stabilizationWindowSeconds: 0}
      triggers:
        - type: external
          metadata:
            scalerAddress: inferscale.inferscale.svc:6000
            queueSource: pods
            podServer: vllm
            firstTokenTarget: 2500ms
            perTokenTarget: 100ms
            startupTime: 4m
