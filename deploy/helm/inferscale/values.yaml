# No image is published. Build and push one as docs/start/install.md shows, and name it here.
image:
  repository: inferscale
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

fullnameOverride: ""

# One replica leads, and the others stand by.
replicas: 2

logLevel: info
sampleInterval: 1s
# Where triggers may send inferscale: addresses, ranges, names or *.suffix. Empty allows every
# address that is not link-local. Include the pod range if a trigger scrapes pods.
allowHosts: []
# null leaves inferscale's own limits.
maxTriggers: null
maxTriggersPerNamespace: null

# false runs without Kubernetes access: no token, no roles, and pods only from podAddresses.
kubernetes: true

rbac:
  create: true
  # Namespaces whose workloads inferscale may read. Empty means the whole cluster.
  namespaces: []
  # Lets inferscale mark busy pods, so that scale-in takes idle ones first. auto grants it only with the
  # admission policy below. true also grants it without one, and then allows any patch.
  patchPods: auto
  # Lets inferscale hold a busy ScaledObject awake, so that KEDA cannot take it to zero by mistake. As above.
  patchScaledObjects: auto
  # Lets the replicas elect a leader, and keep the Service's label on that one alone. As above. Without
  # it, every replica answers by itself.
  patchOwnPods: auto
  # A ValidatingAdmissionPolicy that limits these patches to inferscale's own annotations and label. It needs
  # Kubernetes 1.30, and is cluster-wide: turn it off if whoever runs Helm may not create one.
  admissionPolicy: true
  # Triggers that take credentials from a TriggerAuthentication need this. It lets inferscale get Secrets by name.
  readSecrets: false
  # With readSecrets: the only Secrets that it may get. Empty means any.
  secretNames: []
  # Triggers with queueSource: keda need this. It lets inferscale list external metrics, and events for their errors.
  readKedaTriggers: false
  # Lets inferscale record wakes, sleeps, changes of answer and warnings as events on each ScaledObject.
  writeEvents: true

serviceAccount:
  create: true
  name: ""
  annotations: {}

# TLS on the gRPC port is on when secretName or certManager.issuerRef.name is set.
tls:
  # A Secret with tls.crt and tls.key, and ca.crt for mutual TLS.
  secretName: ""
  # Refuse clients that have no certificate signed by ca.crt.
  mutual: true
  certManager:
    issuerRef:
      name: ""
      kind: ClusterIssuer
      group: cert-manager.io

networkPolicy:
  enabled: true
  # KEDA's operator, which makes every scaler call.
  kedaNamespace: keda
  kedaPodLabels:
    app: keda-operator
  # More NetworkPolicy peers that may reach the gRPC port.
  grpcFrom: []
  # Peers that may reach the HTTP port, such as Prometheus. It shows every tenant's workloads, so
  # empty admits none. Probes and kubectl port-forward need no entry.
  httpFrom: []

podDisruptionBudget:
  enabled: true

# Needs the Prometheus Operator, and Prometheus in networkPolicy.httpFrom.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

# Entries of the --workloads file: workloads to sample without a KEDA trigger. They are kept in a
# ConfigMap, so they must hold no password.
workloads: []
# In place of workloads: a Secret whose key workloads.yaml is that file. Restart the pods after a change.
workloadsSecret: ""

resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    # Fits the default of 10,000 triggers. To size it for another maxTriggers, see docs/start/install.md.
    memory: 1Gi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Empty prefers a different node for each replica.
affinity: {}

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# Reads GPU memory through DCGM on nodes that have no dcgm-exporter. It runs as root and mounts the
# kubelet's pod-resources socket, so its namespace must admit privileged pods.
gpuAgent:
  enabled: false
  image:
    repository: inferscale-gpu-agent
    tag: ""
    pullPolicy: IfNotPresent
  sampleInterval: 1s
  # Empty runs DCGM's engine inside the agent. Otherwise host:port, such as the GPU Operator's
  # nvidia-dcgm.gpu-operator.svc:5555. $(NODE_IP) stands for the node.
  hostEngine: ""
  # Read MIG slices. Without a hostEngine, this gives the agent SYS_ADMIN.
  mig: false
  podResourcesDirectory: /var/lib/kubelet/pod-resources
  # null means nvidia, unless nri or driverDirectory is set or nodeSelector lacks the GPU Operator's label.
  # "" means the node's default runtime.
  runtimeClassName: null
  # Ask the GPU Operator's NRI plugin for the GPUs. It serves only the namespaces that it is told to.
  nri: false
  # The node's NVIDIA driver, where no runtime brings it in: /home/kubernetes/bin/nvidia on GKE. This
  # makes the agent privileged, to reach the devices.
  driverDirectory: ""
  priorityClassName: ""
  nodeSelector:
    nvidia.com/gpu.present: "true"
  tolerations:
    - key: nvidia.com/gpu
      operator: Exists
      effect: NoSchedule
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
    limits:
      memory: 1Gi
  securityContext:
    runAsUser: 0
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
  extraArgs: []
  extraEnv: []
