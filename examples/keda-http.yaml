# vLLM that scales to zero behind the KEDA HTTP add-on, whose interceptor holds requests while the
# first pod starts. Send traffic to the interceptor, and give it a route to the Service chat:
#
#   apiVersion: http.keda.sh/v1beta1
#   kind: InterceptorRoute
#   metadata: {name: chat}
#   spec:
#     target: {service: chat, port: 8000}
#     rules: [{hosts: [chat.example.com]}]
#     scalingMetric: {concurrency: {targetValue: 32}} # Required, but not used here.
#     timeouts: {readiness: 10m} # Longer than a cold start.
#
# Each interceptor pod counts its own requests, so gatewayAddresses is a headless Service:
#
#   kubectl --namespace keda expose deployment keda-add-ons-http-interceptor \
#     --name interceptors --port 9090 --cluster-ip None
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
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
  name: chat
spec:
  selector: {app: chat}
  ports:
    - port: 8000
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: chat
spec:
  scaleTargetRef:
    name: chat
  minReplicaCount: 0
  maxReplicaCount: 8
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
        queueSource: gateway,pods
        gatewayKind: keda-http
        gatewayAddresses: interceptors.keda.svc:9090
        gatewayRoute: chat
        podServer: vllm
        firstTokenTarget: 2500ms # Requests that wait for the first pod miss it.
        perTokenTarget: 50ms
        startupTime: 4m
