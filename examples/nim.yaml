# NVIDIA NIM for LLMs, sized from two latency targets. The Secret ngc holds your NGC key.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llama
spec:
  selector:
    matchLabels: {app: llama}
  template:
    metadata:
      labels: {app: llama}
    spec:
      terminationGracePeriodSeconds: 150
      containers:
        - name: server
          image: example.com/nim/meta/llama-3.1-8b-instruct:2.0.13
          env:
            - name: NGC_API_KEY
              valueFrom:
                secretKeyRef: {name: ngc, key: NGC_API_KEY}
          lifecycle:
            preStop:
              exec: {command: [sleep, "120"]} # Longer than the longest request.
          readinessProbe:
            httpGet: {path: /v1/health/ready, port: 8000}
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: llama
spec:
  selector: {app: llama}
  ports:
    - port: 8000
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: llama
spec:
  scaleTargetRef:
    name: llama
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
        podServer: nim
        firstTokenTarget: 2500ms
        perTokenTarget: 50ms
        startupTime: 4m
