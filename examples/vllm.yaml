# vLLM, sized from two latency targets. inferscale learns what a replica can serve, so no load test is needed.
#
# The minimum is 1, since the signals go with the last pod. keda-http.yaml and endpoint-picker.yaml
# scale to zero.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm}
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
          startupProbe: # Allows 20 minutes to download and load the model.
            httpGet: {path: /health, port: 8000}
            periodSeconds: 5
            failureThreshold: 240
          readinessProbe:
            httpGet: {path: /health, port: 8000}
          livenessProbe: # /health passes while the engine hangs. This asks for a token, and fails if none is made.
            periodSeconds: 30
            timeoutSeconds: 60
            exec:
              command:
                - python3
                - -c
                - |
                  import re, sys, urllib.request as http
                  def tokens():
                      page = http.urlopen("http://localhost:8000/metrics").read().decode()
                      return re.findall(r"^vllm:(?:prompt|generation)_tokens_total.*", page, re.M)
                  before = tokens()
                  body, headers = b'{"prompt": "1", "max_tokens": 1}', {"Content-Type": "application/json"}
                  try:
                      http.urlopen(http.Request("http://localhost:8000/v1/completions", body, headers), timeout=30)
                  except TimeoutError:
                      sys.exit(tokens() == before)
                  except http.HTTPError as refusal:
                      sys.exit(refusal.code >= 500)
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: cache, mountPath: /root/.cache}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        # The model and its compiled graphs, so that a node downloads them once. Where hostPath is forbidden, use a
        # ReadWriteMany claim.
        - {name: cache, hostPath: {path: /var/cache/vllm, type: DirectoryOrCreate}}
        # vLLM's processes talk through shared memory, of which a container gets only 64 MiB.
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 2Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: vllm-api
spec:
  selector: {app: vllm}
  ports:
    - port: 8000
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: vllm
spec:
  scaleTargetRef:
    name: vllm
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
        podServer: vllm
        firstTokenTarget: 2500ms # One of the bounds of vLLM's histogram, so that misses are counted exactly.
        perTokenTarget: 50ms # A request's mean, after its first token. 99% of requests must meet both.
        startupTime: 4m # Until a start has been timed.
