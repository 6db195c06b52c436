# vLLM split into a prefill pool and a decode pool, each scaled on the target that it controls.
#
# The pools are laid out as llm-d and KServe do it. Add llm-d's endpoint picker, and its routing sidecar on port
# 8000 of the decode pods. With a KServe later than 0.20, copy each trigger into spec.prefill.scaling.keda or
# spec.scaling.keda.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefill
spec:
  selector:
    matchLabels: {app: qwen, llm-d.ai/role: prefill}
  template:
    metadata:
      labels: {app: qwen, llm-d.ai/role: prefill}
    spec:
      terminationGracePeriodSeconds: 300 # Longer than the preStop sleep plus --shutdown-timeout.
      enableServiceLinks: false
      containers:
        - name: server
          image: vllm/vllm-openai:v0.18.0
          args:
            - Qwen/Qwen3-8B
            - --shutdown-timeout=270
            - '--kv-transfer-config={"kv_connector":"NixlConnector","kv_role":"kv_both"}'
          env:
            - name: VLLM_NIXL_SIDE_CHANNEL_HOST
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          lifecycle:
            preStop:
              exec: {command: [sleep, "15"]} # Until new requests stop coming.
          readinessProbe:
            httpGet: {path: /health, port: 8000}
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: prefill
spec:
  scaleTargetRef:
    name: prefill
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
        firstTokenTarget: 1s # Users also wait for the router and the transfer of the KV cache.
        startupTime: 4m
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: decode
spec:
  selector:
    matchLabels: {app: qwen, llm-d.ai/role: decode}
  template:
    metadata:
      labels: {app: qwen, llm-d.ai/role: decode}
    spec:
      terminationGracePeriodSeconds: 300 # Longer than the preStop sleep plus --shutdown-timeout.
      enableServiceLinks: false
      containers:
        - name: server
          image: vllm/vllm-openai:v0.18.0
          args:
            - Qwen/Qwen3-8B
            - --port=8001
            - --shutdown-timeout=270
            - '--kv-transfer-config={"kv_connector":"NixlConnector","kv_role":"kv_both"}'
          env:
            - name: VLLM_NIXL_SIDE_CHANNEL_HOST
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          lifecycle:
            preStop:
              exec: {command: [sleep, "15"]} # Until new requests stop coming.
          readinessProbe:
            httpGet: {path: /health, port: 8001}
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: decode
spec:
  scaleTargetRef:
    name: decode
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
        podPort: "8001" # vLLM's own, not the routing sidecar's.
        perTokenTarget: 50ms
        startupTime: 4m
