# A Prometheus that scrapes as deploy/prometheus/servicemonitor.yaml asks. The test adds the ConfigMap "alerts".
#
# Debian's build has no Kubernetes discovery. This Service names the same pods in DNS, ready or not.
apiVersion: v1
kind: Service
metadata: {name: replicas, namespace: inferscale}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: inferscale}
---
# The chart's default values admit nobody to the HTTP port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: prometheus, namespace: inferscale}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: inferscale}
  ingress:
    - ports: [{port: 8080}]
      from: [{podSelector: {}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: prometheus, namespace: inferscale}
data:
  prometheus.yaml: |
    global: {scrape_interval: 15s}
    rule_files: [/etc/alerts/alerts.yaml]
    scrape_configs:
      - job_name: inferscale
        honor_labels: true
        dns_sd_configs:
          - {names: [replicas.inferscale.svc.cluster.local.], type: A, port: 8080, refresh_interval: 5s}
---
apiVersion: v1
kind: Pod
metadata: {name: prometheus, namespace: inferscale}
spec:
  containers:
    - name: prometheus
      image: localhost/prometheus:test
      args: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/data]
      volumeMounts:
        - {name: config, mountPath: /etc/prometheus}
        - {name: alerts, mountPath: /etc/alerts}
        - {name: data, mountPath: /data}
  volumes:
    - {name: config, configMap: {name: prometheus}}
    - {name: alerts, configMap: {name: alerts}}
    - {name: data, emptyDir: {}}
