# A worker whose Redis password stays in a Secret, as with KEDA's own triggers. inferscale reads the Secret
# itself, which needs the chart's rbac.readSecrets=true, and follows a rotation. The same lines work in a
# ScaledJob, and for a LeaderWorkerSet, which cannot pass FromEnv keys.
apiVersion: v1
kind: Secret
metadata:
  name: queue-login
stringData:
  password: replace-me
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: queue-login
spec:
  secretTargetRef:
    - {parameter: redisPassword, name: queue-login, key: password} # KEDA's name, password, works too.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: transcriber
spec:
  selector:
    matchLabels: {app: transcriber}
  template:
    metadata:
      labels: {app: transcriber}
    spec:
      terminationGracePeriodSeconds: 900
      shareProcessNamespace: true
      containers:
        - name: worker
          image: example.com/transcriber:1.0
          volumeMounts:
            - {name: login, mountPath: /etc/queue, readOnly: true}
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
      volumes:
        - name: login
          secret: {secretName: queue-login}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: transcriber
spec:
  scaleTargetRef:
    name: transcriber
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
        queueSource: redis
        redisURL: redis://redis.default.svc:6379
        redisQueue: recordings
        redisProcessingList: recordings:running
        queueTarget: "1"
      authenticationRef:
        name: queue-login
