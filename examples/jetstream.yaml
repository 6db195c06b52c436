# JetStream on its backlog and slots. It serves metrics only when given a prometheus_port.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jetstream
spec:
  selector:
    matchLabels: {app: jetstream}
  template:
    metadata:
      labels: {app: jetstream}
    spec:
      terminationGracePeriodSeconds: 300
      containers:
        - name: server
          image: example.com/maxengine-server:1.0
          args: [prometheus_port=9100]
          readinessProbe:
            tcpSocket: {port: 9000}
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: jetstream
spec:
  selector: {app: jetstream}
  ports:
    - port: 9000
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: jetstream
spec:
  scaleTargetRef:
    name: jetstream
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
        podServer: jetstream
        podPort: "9100"
        queueTarget: "16"
        gpuMemorySource: pods
