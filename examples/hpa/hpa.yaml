# A plain HPA that follows inferscale_desired_replicas. See docs/guides/without-keda.md.
#
# With no spec.replicas the Deployment starts at 1. Do not start it at 0: an HPA wakes only a
# workload that it scaled to zero itself.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: captioner
  namespace: default
spec:
  selector:
    matchLabels: {app: captioner}
  template:
    metadata:
      labels: {app: captioner}
    spec:
      terminationGracePeriodSeconds: 630 # Longer than the longest job.
      shareProcessNamespace: true
      containers:
        - name: captioner
          image: example.com/captioner:1.0
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: captioner
  namespace: default
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: captioner}
  minReplicas: 0 # Before Kubernetes 1.37, write 1 or turn on the HPAScaleToZero feature gate.
  maxReplicas: 10
  metrics:
    - type: External
      external:
        metric:
          name: inferscale_desired_replicas
          selector:
            matchLabels: {name: captioner} # Without it, the HPA adds up every workload in the namespace.
        # The gauge is already a replica count. The type Value would multiply it by the ready pods.
        target: {type: AverageValue, averageValue: "1"}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 0} # inferscale has already waited for scaleDownCooldown.
