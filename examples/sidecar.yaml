# inferscale beside the broker, with no chart.
#
# It must be in a pod that is always on. A sidecar of the scaled pods cannot wake them: at zero
# replicas there is no sidecar for KEDA to ask. The addresses here assume the namespace default.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: broker-inferscale
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: broker-inferscale
rules:
  - {apiGroups: [keda.sh], resources: [scaledobjects, scaledjobs], verbs: [list, watch]}
  # To keep a busy fleet awake. Without this right, KEDA can take one to zero while the sidecar is silent.
  - {apiGroups: [keda.sh], resources: [scaledobjects], resourceNames: [broker-worker], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments/scale], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: broker-inferscale
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: broker-inferscale}
subjects:
  - {kind: ServiceAccount, name: broker-inferscale, namespace: default}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: broker
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: broker}
  template:
    metadata:
      labels: {app: broker}
    spec:
      serviceAccountName: broker-inferscale
      automountServiceAccountToken: false # Only inferscale gets the token, and Redis does not.
      enableServiceLinks: false # A Service named inferscale would set INFERSCALE_* variables.
      containers:
        - name: redis
          image: redis:7
        - name: inferscale
          image: example.com/inferscale:0.1.0
          args: [serve, "--grpc-address=:6000", --namespaces=default, --allow-hosts=127.0.0.1]
          volumeMounts:
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
      volumes:
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
---
apiVersion: v1
kind: Service
metadata:
  name: broker
spec:
  selector: {app: broker}
  publishNotReadyAddresses: true # Or Redis would leave the Service whenever the inferscale container is down.
  ports:
    - {name: redis, port: 6379}
    - {name: grpc, port: 6000}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: broker
spec:
  podSelector:
    matchLabels: {app: broker}
  ingress:
    - ports: [{port: 6379}]
      from: [{podSelector: {}}]
    - ports: [{port: 6000}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: keda}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: broker-worker
spec:
  selector:
    matchLabels: {app: broker-worker}
  template:
    metadata:
      labels: {app: broker-worker}
    spec:
      terminationGracePeriodSeconds: 600
      shareProcessNamespace: true
      containers:
        - name: worker
          image: example.com/worker:1.0
          readinessProbe:
            exec: {command: [test, -f, /tmp/ready]} # The worker writes it once the model has loaded.
            periodSeconds: 2
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: broker-worker
spec:
  scaleTargetRef:
    name: broker-worker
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
        scalerAddress: broker.default.svc:6000
        queueSource: redis
        redisURL: redis://127.0.0.1:6379 # As the sidecar sees it.
        redisQueue: jobs
        redisProcessingList: jobs:running
        queueTarget: "1"
