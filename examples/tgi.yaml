# Text Generation Inference on its queue and request latency. It publishes neither time to first
# token nor cache use. Keep queueTarget well below --max-concurrent-requests, where it rejects work.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tgi
spec:
  selector:
    matchLabels: {app: tgi}
  template:
    metadata:
      labels: {app: tgi}
    spec:
      terminationGracePeriodSeconds: 120 # TGI gives running requests 90 s.
      containers:
        - name: server
          image: example.com/text-generation-inference:3.3
          args: [--model-id=Qwen/Qwen3-8B, --port=8080]
          readinessProbe:
            httpGet: {path: /health, port: 8080}
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: tgi
spec:
  selector: {app: tgi}
  ports:
    - port: 8080
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: tgi
spec:
  scaleTargetRef:
    name: tgi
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
        podServer: tgi
        podPort: "8080"
        queueTarget: "32"
        latencyTarget: 30s
