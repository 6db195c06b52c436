# One Job for each item of a Redis list. Each Job takes one item, finishes it and exits.
# KEDA only polls for a ScaledJob, and has no cooldown or fallback for it.
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata:
  name: fine-tune
spec:
  maxReplicaCount: 8
  pollingInterval: 5
  rollout:
    strategy: gradual # The default deletes running Jobs when this object is edited.
  jobTargetRef:
    backoffLimit: 2
    template:
      spec:
        restartPolicy: Never
        terminationGracePeriodSeconds: 120 # Time to save a checkpoint when the node is drained.
        shareProcessNamespace: true
        containers:
          - name: job
            image: example.com/fine-tune:1.0
            resources:
              limits: {nvidia.com/gpu: 1}
  triggers:
    - type: external
      metadata:
        scalerAddress: inferscale.inferscale.svc:6000
        queueSource: redis
        redisURL: redis://redis.default.svc:6379
        redisQueue: fine-tunes
        redisProcessingList: fine-tunes:running
        queueTarget: "1"
