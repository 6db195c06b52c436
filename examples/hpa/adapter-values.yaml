# Values for the prometheus-community/prometheus-adapter chart. A cluster has one server of the
# external metrics API, so this cannot run beside KEDA's.
prometheus:
  url: http://prometheus-operated.monitoring.svc # The Prometheus Operator's Service. Change it to yours.
  port: 9090
rules:
  default: false
  external:
    - seriesQuery: inferscale_desired_replicas
      resources:
        overrides:
          namespace: {resource: namespace}
      # Around a failover two pods may have the gauge, and the HPA would add them up. Never append
      # "or vector(0)": an absent gauge is what makes the HPA hold.
      metricsQuery: max by (namespace, name) (<<.Series>>{<<.LabelMatchers>>})
