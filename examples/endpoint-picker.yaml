# vLLM that scales to zero behind llm-d-router's endpoint picker, installed as the Helm release qwen
# in the namespace default, with an InferencePool that selects app: qwen. The picker needs the
# flowControl feature gate, and a defaultRequestTTL longer than a cold start. After llm-d-router 0.10,
# noEndpointRequestTTL can set that for an empty pool alone.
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
      terminationGracePeriodSeconds: 300 # Longer than the preStop sleep plus --shutdown-timeout.
      enableServiceLinks: false # A Service named vllm would set VLLM_PORT, and crash vLLM.
      containers:
        - name: server
          image: vllm/vllm-openai:v0.18.0
          args: [Qwen/Qwen3-8B, --shutdown-timeout=270] # Without it, SIGTERM aborts running requests.
          lifecycle:
            preStop:
              exec: {command: [sleep, "15"]} # Until new requests stop coming.
          env:
            - name: PICKER_TOKEN
              valueFrom:
                secretKeyRef: {name: picker-metrics-reader, key: token}
          readinessProbe:
            httpGet: {path: /health, port: 8000}
          resources:
            limits: {nvidia.com/gpu: 1}
---
# Headless, so that every picker pod is read. The selector is that of the chart's Service, qwen-epp.
apiVersion: v1
kind: Service
metadata:
  name: qwen-pickers
spec:
  clusterIP: None
  selector: {llm-d-router-gateway: qwen-epp}
  ports:
    - port: 9090
---
# The picker shows its metrics only to a token that may get /metrics.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: picker-metrics-reader
---
apiVersion: v1
kind: Secret
metadata:
  name: picker-metrics-reader
  annotations: {kubernetes.io/service-account.name: picker-metrics-reader}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: picker-metrics-reader
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: picker-metrics-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: picker-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: picker-metrics-reader, namespace: default}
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
        gatewayKind: endpoint-picker
        gatewayAddresses: qwen-pickers.default.svc:9090
        gatewayRoute: qwen
        gatewayTokenFromEnv: PICKER_TOKEN
        podServer: vllm
        firstTokenTarget: 2500ms # Requests that wait for the first pod miss it.
        perTokenTarget: 50ms
        startupTime: 4m
