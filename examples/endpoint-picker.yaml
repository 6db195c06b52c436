# vLLM that scales to zero behind the Gateway API inference endpoint picker of an InferencePool
# named qwen. The picker needs the flowControl feature gate, and a noEndpointRequestTTL longer than
# a cold start. The token must be allowed to get the non-resource URL /metrics.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: qwen
spec:
  selector:
    matchLabels: {app: qwen}
  template:
    metadata:
      labels: {app: qwen}
    spec:
      terminationGracePeriodSeconds: 300
      containers:
        - name: server
          image: vllm/vllm-openai:v0.11.0
          args: [--model, Qwen/Qwen3-8B]
          env:
            - name: PICKER_TOKEN
              valueFrom:
                secretKeyRef: {name: picker-metrics-reader, key: token}
          readinessProbe:
            httpGet: {path: /health, port: 8000}
          resources:
            limits: {nvidia.com/gpu: 1}
---
# Headless, so that every picker pod is read. The selector is that of your picker's pods.
apiVersion: v1
kind: Service
metadata:
  name: qwen-pickers
spec:
  clusterIP: None
  selector: {inferencepool: qwen-epp}
  ports:
    - port: 9090
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: qwen
spec:
  scaleTargetRef:
    name: qwen
  minReplicaCount: 0
  maxReplicaCount: 8
  cooldownPeriod: 0
  fallback: {failureThreshold: 3, replicas: 1, behavior: currentReplicasIfHigher}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 0}
  triggers:
    - type: external-push
      metadata:
        scalerAddress: inferscale.inferscale.svc:6000
        queueSource: gateway,pods
        gatewayKind: endpoint-picker
        gatewayAddresses: qwen-pickers.default.svc:9090
        gatewayRoute: qwen
        gatewayTokenFromEnv: PICKER_TOKEN
        podServer: vllm
        queueTarget: "32"
        startupTime: 4m
