apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates:
  KubeletInUserNamespace: true
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
volumePluginDir: /var/lib/volume-plugins
clusterDNS: [10.244.0.1]
clusterDomain: cluster.local
authentication:
  x509: {clientCAFile: /var/lib/cluster/ca.crt}

# The machine's swap and disks are not the node's to manage. An image that it removed could not be pulled again.
failSwapOn: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 0%
  nodefs.available: 0%
  nodefs.inodesFree: 0%
  imagefs.available: 0%
  imagefs.inodesFree: 0%
