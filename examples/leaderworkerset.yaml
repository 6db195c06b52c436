# vLLM on a model that needs two nodes. A replica is a group: a leader that serves requests, and a
# worker that holds the other half of the model. It needs the LeaderWorkerSet controller.
#
# docs/guides/kubernetes.md says how groups are counted.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: large
spec:
  leaderWorkerTemplate:
    size: 2
    leaderTemplate:
      metadata:
        labels: {app: large, role: leader}
      spec:
        terminationGracePeriodSeconds: 300 # Longer than the preStop sleep plus --shutdown-timeout.
        enableServiceLinks: false
        containers:
          - name: server
            image: vllm/vllm-openai:v0.18.0
            args:
              - Qwen/Qwen3-235B-A22B
              - --tensor-parallel-size=8
              - --pipeline-parallel-size=2
              - --nnodes=$(LWS_GROUP_SIZE)
              - --node-rank=0
              - --master-addr=$(LWS_LEADER_ADDRESS)
              - --shutdown-timeout=270
            lifecycle:
              preStop:
                exec: {command: [sleep, "15"]} # Until new requests stop coming.
            readinessProbe:
              httpGet: {path: /health, port: 8000}
            resources:
              limits: {nvidia.com/gpu: 8}
            volumeMounts: [{name: shm, mountPath: /dev/shm}]
        volumes: [{name: shm, emptyDir: {medium: Memory}}]
    workerTemplate:
      spec:
        enableServiceLinks: false
        containers:
          - name: worker
            image: vllm/vllm-openai:v0.18.0
            args:
              - Qwen/Qwen3-235B-A22B
              - --tensor-parallel-size=8
              - --pipeline-parallel-size=2
              - --nnodes=$(LWS_GROUP_SIZE)
              - --node-rank=$(LWS_WORKER_INDEX)
              - --master-addr=$(LWS_LEADER_ADDRESS)
              - --headless # It serves no metrics, and inferscale expects none.
            resources:
              limits: {nvidia.com/gpu: 8}
            volumeMounts: [{name: shm, mountPath: /dev/shm}]
        volumes: [{name: shm, emptyDir: {medium: Memory}}]
---
apiVersion: v1
kind: Service
metadata:
  name: large-api
spec:
  selector: {app: large, role: leader}
  ports:
    - port: 8000
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: large
spec:
  scaleTargetRef:
    apiVersion: leaderworkerset.x-k8s.io/v1
    kind: LeaderWorkerSet
    name: large
  minReplicaCount: 1
  maxReplicaCount: 4 # Groups, of 16 GPUs each.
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
        firstTokenTarget: 2500ms
        perTokenTarget: 100ms
        startupTime: 10m # Until a group's start has been measured.
