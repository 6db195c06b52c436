# llama.cpp on its queue. It needs --metrics, and publishes no latency.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llamacpp
spec:
  selector:
    matchLabels: {app: llamacpp}
  template:
    metadata:
      labels: {app: llamacpp}
    spec:
      terminationGracePeriodSeconds: 300
      containers:
        - name: server
          image: example.com/llama-server-with-model:1.0
          args: [--model, /models/model.gguf, --host, 0.0.0.0, --parallel, "4", --metrics]
          lifecycle:
            # llama.cpp stops generating on SIGTERM, so wait until it is idle. The image needs curl.
            preStop:
              exec:
                command:
                  - sh
                  - -c
                  - |
                    sleep 15
                    while curl -s 127.0.0.1:8080/metrics | grep -Eq '^llamacpp:requests_[a-z]+ [1-9]'; do
                      sleep 1
                    done
          readinessProbe:
            httpGet: {path: /health, port: 8080}
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: llamacpp
spec:
  selector: {app: llamacpp}
  ports:
    - port: 8080
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: llamacpp
spec:
  scaleTargetRef:
    name: llamacpp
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
        podServer: llamacpp
        queueTarget: "4" # One request for each slot.
