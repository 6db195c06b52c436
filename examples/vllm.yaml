# vLLM, sized from two latency targets. inferscale learns what a replica can serve, so no load test is needed.
#
# The minimum is 1, since the signals go with the last pod. keda-http.yaml and endpoint-picker.yaml
# scale to zero.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm}
    spec:
      terminationGracePeriodSeconds: 300 # Longer than the preStop sleep plus --shutdown-timeout.
      enableServiceLinks: false # A Service named vllm would set VLLM_PORT, and crash vLLM.
      containers:
        - name: server
          image: vllm/vllm-openai:v0.18.0
          args: [Qwen/Qwen3-8B, --shutdown-timeout=270] # Without it, SIGTERM aborts running requests.
          lifecycle:
            preStop:
              exec: {command: [sleep, "15"]} # Until new requests stop coming.
          readinessProbe:
            httpGet: {path: /health, port: 8000}
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: vllm-api
spec:
  selector: {app: vllm}
  ports:
    - port: 8000
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: vllm
spec:
  scaleTargetRef:
    name: vllm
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
        podServer: vllm
        firstTokenTarget: 2500ms # One of the bounds of vLLM's histogram, so that misses are counted exactly.
        perTokenTarget: 50ms # A request's mean, after its first token. 99% of requests must meet both.
        startupTime: 4m # Until a start has been timed.
