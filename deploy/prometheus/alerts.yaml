# Prometheus rules for inferscale. docs/guides/monitoring.md shows how to load them as a PrometheusRule.
#
# A paused workload raises none of them. A deleted ScaledObject's trigger lives on for ten minutes. Leaving out
# workloads that KEDA has not asked about for four keeps it from raising a five-minute alert.
groups:
  - name: inferscale
    interval: 15s # So that a stall is named within 2 minutes.
    rules:
      # How many workloads KEDA should be calling about: those that it just has, and those whose ScaledObject or
      # ScaledJob inferscale still sees. It is absent, and not 0, while no replica reports any workload.
      - record: inferscale:workloads_expecting_calls:count
        expr: |
          count by (job, service) (
            (
              inferscale_last_call_age_seconds <= 30
              or inferscale_last_call_age_seconds
                and on (namespace, name) inferscale_max_replicas
                and on (namespace, name) inferscale_signal_state{signal="fleet", state="known"}
            )
            unless on (namespace, name) inferscale_paused
          )
          or 0 * count by (job, service) (inferscale_last_call_age_seconds)

      # A silent replica's series vanish and the standby has none, so this goes by the last count that was seen.
      - alert: InferscaleNotCalled
        expr: |
          last_over_time(inferscale:workloads_expecting_calls:count[30m]) > 0
          unless on (job, service) inferscale_last_call_age_seconds <= 30
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: KEDA has stopped calling inferscale, so nothing scales
          description: >-
            KEDA may be stalled on its connection to a pod that hangs, or whose node is lost.
            Delete the silent inferscale pod if it is still there, and run:
            kubectl -n keda rollout restart deployment/keda-operator

      # Not limited to workloads that KEDA asks about: a KEDA that stopped asking is one of the causes.
      - alert: InferscaleWorkCannotWake
        expr: |
          max by (namespace, name) (inferscale_queue_waiting) > 0
          and max by (namespace, name) (inferscale_current_replicas) == 0
          unless on (namespace, name) inferscale_paused
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} has work waiting and no replicas"
          description: "An activation threshold or a broken link keeps it at zero. Run: inferscale check --live {{ $labels.namespace }}/{{ $labels.name }}"

      - alert: InferscaleSignalUnknown
        expr: |
          max by (namespace, name, signal) (inferscale_signal_state{state="unknown"})
          unless on (namespace, name) min by (namespace, name) (inferscale_last_call_age_seconds) > 240
          unless on (namespace, name) inferscale_paused
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} cannot read its {{ $labels.signal }} signal"
          description: "The fleet may be held at its size. For the cause, run: inferscale explain {{ $labels.namespace }}/{{ $labels.name }}"

      - alert: InferscaleStuckAtMaximum
        expr: |
          max by (namespace, name) (inferscale_desired_replicas) > max by (namespace, name) (inferscale_max_replicas)
          and max by (namespace, name) (inferscale_current_replicas) >= max by (namespace, name) (inferscale_max_replicas)
          unless on (namespace, name) inferscale_paused
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} wants more replicas than it may have"
          description: "It wants {{ $value }}. Raise maxReplicaCount, or accept a longer queue."

      - alert: InferscaleReplicasUnplaced
        expr: |
          max by (namespace, name) (inferscale_unplaced_replicas) > 0
          unless on (namespace, name) inferscale_paused
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} has replicas that wait for a node or a quota"
          description: "{{ $value }} cannot be placed. For the cause, run: inferscale check --live {{ $labels.namespace }}/{{ $labels.name }}"

      - alert: InferscaleTargetUnreachable
        expr: |
          max by (namespace, name) (inferscale_latency_target_unreachable) == 1
          unless on (namespace, name) inferscale_paused
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} cannot meet its latency target"
          description: "More replicas would not help. Raise latencyTarget, or make requests faster."

      # Learned sizing spends the budget in lumps, such as a cold start, so the share is taken over six hours.
      # The half hour ends the alert soon after the misses do, and the ten keeps a quiet queue from raising it.
      - alert: InferscaleErrorBudgetBurning
        expr: |
          max by (namespace, name) (
            increase(inferscale_late_requests_total[6h]) / increase(inferscale_requests_total[6h])
              / inferscale_allowed_late_ratio > 2
            and increase(inferscale_late_requests_total[30m]) / increase(inferscale_requests_total[30m])
              / inferscale_allowed_late_ratio > 2
            and increase(inferscale_late_requests_total[6h]) >= 10
          )
          unless on (namespace, name) inferscale_paused
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} is missing its latency target"
          description: "Late requests run at {{ printf \"%.0f\" $value }} times the budget. For the episodes, run: inferscale explain --full {{ $labels.namespace }}/{{ $labels.name }}"

      # These two counters may first be scraped above zero, which increase does not count. The hour keeps a failed
      # scrape from making an old series look new.
      - alert: InferscaleJobsKilled
        expr: |
          max by (namespace, name) (
            increase(inferscale_killed_jobs_total[15m]) > 0
            or inferscale_killed_jobs_total > 0
              unless last_over_time(inferscale_killed_jobs_total[1h] offset 15m)
          )
          unless on (namespace, name) inferscale_paused
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} lost jobs with their pods"
          description: "A pod went while it ran a job. Raise terminationGracePeriodSeconds above the longest job, and run: inferscale explain {{ $labels.namespace }}/{{ $labels.name }}"

      - alert: InferscaleZeroedWhileActive
        expr: |
          max by (namespace, name) (
            increase(inferscale_zeroed_while_active_total[15m]) > 0
            or inferscale_zeroed_while_active_total > 0
              unless last_over_time(inferscale_zeroed_while_active_total[1h] offset 15m)
          )
          unless on (namespace, name) inferscale_paused
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} was taken to zero while it had work"
          description: "KEDA found it inactive. See that inferscale may patch its ScaledObject, and run: inferscale explain {{ $labels.namespace }}/{{ $labels.name }}"
