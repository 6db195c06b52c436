# RabbitMQ workers, read through Prometheus. The broker's metrics outlive the workers, so they can
# wake them. An empty result is unknown, not zero, so do not add "or vector(0)". rabbitmq.yaml reads the
# broker itself, which wakes them sooner.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: embedder
spec:
  selector:
    matchLabels: {app: embedder}
  template:
    metadata:
      labels: {app: embedder}
    spec:
      terminationGracePeriodSeconds: 300
      shareProcessNamespace: true
      containers:
        - name: worker
          image: example.com/embedder:1.0
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: embedder
spec:
  scaleTargetRef:
    name: embedder
  minReplicaCount: 0
  maxReplicaCount: 10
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
        queueSource: prometheus
        prometheusURL: http://prometheus.monitoring.svc:9090
        queueQuery: sum(rabbitmq_detailed_queue_messages_ready{queue="embeddings"})
        runningQuery: sum(rabbitmq_detailed_queue_messages_unacked{queue="embeddings"})
        prometheusRunningLag: "0" # both counts come from one scrape
        queueTarget: "8"
