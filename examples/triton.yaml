# Triton on one model's pending requests. Name the model: an ensemble and its steps count the same
# request. Triton's vLLM backend shows no running work here: see docs/guides/model-servers.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: triton
spec:
  selector:
    matchLabels: {app: triton}
  template:
    metadata:
      labels: {app: triton}
    spec:
      terminationGracePeriodSeconds: 60 # Longer than --exit-timeout-secs.
      containers:
        - name: server
          image: example.com/triton-with-models:1.0
          command: [tritonserver, --model-repository=/models, --exit-timeout-secs=50]
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: 8000}
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: triton
spec:
  selector: {app: triton}
  ports:
    - port: 8000
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: triton
spec:
  scaleTargetRef:
    name: triton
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
        podServer: triton
        podModel: resnet
        queueTarget: "8"
