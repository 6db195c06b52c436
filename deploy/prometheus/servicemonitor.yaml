# For an inferscale installed without the chart's serviceMonitor.enabled. The chart's NetworkPolicy
# admits Prometheus only once it is listed in networkPolicy.httpFrom.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: inferscale
  namespace: inferscale
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: inferscale
  endpoints:
    - port: http
      interval: 15s
      # The namespace label names the workload's namespace, not inferscale's.
      honorLabels: true
