# SGLang on its queue, time to first token and KV cache. It needs --enable-metrics.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sglang
spec:
  selector:
    matchLabels: {app: sglang}
  template:
    metadata:
      labels: {app: sglang}
    spec:
      terminationGracePeriodSeconds: 300
      enableServiceLinks: false # A Service named sglang would set SGLANG_PORT, which must be a number.
      containers:
        - name: server
          image: lmsysorg/sglang:v0.5.5
          command: [python3, -m, sglang.launch_server]
          args: [--model-path=Qwen/Qwen3-8B, --host=0.0.0.0, --enable-metrics]
          readinessProbe:
            httpGet: {path: /health, port: 30000}
            timeoutSeconds: 10 # /health generates a token, and takes over a second.
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: sglang-api
spec:
  selector: {app: sglang}
  ports:
    - port: 30000
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: sglang
spec:
  scaleTargetRef:
    name: sglang
  minReplicaCount: 1
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 0}
  triggers:
    - type: external
      metadata:
        scalerAddress: inferscale.inferscale.svc:6000
        queueSource: pods
        podServer: sglang
        queueTarget: "32"
        latencyTarget: 1600ms # A step comes at 1.2 times this, just under SGLang's bucket bound of 2 s.
        latencyKind: firstToken
        gpuMemorySource: pods
