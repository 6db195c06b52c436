# Run with: promtool test rules alerts_test.yaml. The series are synthetic, one sample a minute.
rule_files: [alerts.yaml]
evaluation_interval: 15s
tests:
  - name: work that waits at zero replicas
    interval: 1m
    input_series:
      - {series: 'inferscale_queue_waiting{namespace="ml",name="stranded",trigger="a"}', values: 3x20}
      - {series: 'inferscale_current_replicas{namespace="ml",name="stranded"}', values: 0x20}
      - {series: 'inferscale_queue_waiting{namespace="ml",name="woken",trigger="a"}', values: 3x20}
      - {series: 'inferscale_current_replicas{namespace="ml",name="woken"}', values: 0 0 1x18}
      - {series: 'inferscale_queue_waiting{namespace="ml",name="idle",trigger="a"}', values: 0x20}
      - {series: 'inferscale_current_replicas{namespace="ml",name="idle"}', values: 0x20}
    alert_rule_test:
      - {alertname: InferscaleWorkCannotWake, eval_time: 4m}
      - alertname: InferscaleWorkCannotWake
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ml, name: stranded, severity: critical}
            exp_annotations:
              summary: ml/stranded has work waiting and no replicas
              description: "An activation threshold or a broken link keeps it at zero. Run: inferscale check --live ml/stranded"

  - name: a signal that stays unknown
    interval: 1m
    input_series:
      # Two replicas of inferscale see this one, and KEDA has left one of them.
      - {series: 'inferscale_signal_state{namespace="ml",name="blind",signal="queue",state="unknown",pod="a"}', values: 1x20}
      - {series: 'inferscale_signal_state{namespace="ml",name="blind",signal="queue",state="unknown",pod="b"}', values: 1x20}
      - {series: 'inferscale_last_call_age_seconds{namespace="ml",name="blind",pod="a"}', values: 10x20}
      - {series: 'inferscale_last_call_age_seconds{namespace="ml",name="blind",pod="b"}', values: 0+60x20}
      - {series: 'inferscale_signal_state{namespace="ml",name="from-file",signal="latency",state="unknown"}', values: 1x20}
      - {series: 'inferscale_signal_state{namespace="ml",name="deleted",signal="fleet",state="unknown"}', values: 1x10 stale}
      - {series: 'inferscale_last_call_age_seconds{namespace="ml",name="deleted"}', values: 0+60x10 stale}
      - {series: 'inferscale_signal_state{namespace="ml",name="blip",signal="queue",state="unknown"}', values: 1 1 1 stale}
      - {series: 'inferscale_signal_state{namespace="ml",name="asleep",signal="latency",state="empty"}', values: 1x20}
    alert_rule_test:
      - {alertname: InferscaleSignalUnknown, eval_time: 4m}
      - alertname: InferscaleSignalUnknown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: ml, name: blind, signal: queue, severity: warning}
            exp_annotations:
              summary: ml/blind cannot read its queue signal
              description: "The fleet may be held at its size. For the cause, run: inferscale explain ml/blind"
          - exp_labels: {namespace: ml, name: from-file, signal: latency, severity: warning}
            exp_annotations:
              summary: ml/from-file cannot read its latency signal
              description: "The fleet may be held at its size. For the cause, run: inferscale explain ml/from-file"

  - name: wanting more than the maximum
    interval: 1m
    input_series:
      - {series: 'inferscale_desired_replicas{namespace="ml",name="capped"}', values: 12x20}
      - {series: 'inferscale_current_replicas{namespace="ml",name="capped"}', values: 8x20}
      - {series: 'inferscale_max_replicas{namespace="ml",name="capped"}', values: 8x20}
      - {series: 'inferscale_desired_replicas{namespace="ml",name="fits"}', values: 1x20}
      - {series: 'inferscale_current_replicas{namespace="ml",name="fits"}', values: 1x20}
      - {series: 'inferscale_max_replicas{namespace="ml",name="fits"}', values: 1x20}
      - {series: 'inferscale_desired_replicas{namespace="ml",name="climbing"}', values: 30x20}
      - {series: 'inferscale_current_replicas{namespace="ml",name="climbing"}', values: 1+1x20}
      - {series: 'inferscale_max_replicas{namespace="ml",name="climbing"}', values: 25x20}
    alert_rule_test:
      - {alertname: InferscaleStuckAtMaximum, eval_time: 14m}
      - alertname: InferscaleStuckAtMaximum
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: ml, name: capped, severity: warning}
            exp_annotations:
              summary: ml/capped wants more replicas than it may have
              description: It wants 12. Raise maxReplicaCount, or accept a longer queue.

  - name: replicas that cannot be placed
    interval: 1m
    input_series:
      - {series: 'inferscale_unplaced_replicas{namespace="ml",name="starved"}', values: 2x20}
      - {series: 'inferscale_unplaced_replicas{namespace="ml",name="provisioned"}', values: 2x5 0x14}
    alert_rule_test:
      - {alertname: InferscaleReplicasUnplaced, eval_time: 14m}
      - alertname: InferscaleReplicasUnplaced
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: ml, name: starved, severity: warning}
            exp_annotations:
              summary: ml/starved has replicas that wait for a node or a quota
              description: "2 cannot be placed. For the cause, run: inferscale check --live ml/starved"

  - name: a latency target that replicas cannot meet
    interval: 1m
    input_series:
      - {series: 'inferscale_latency_target_unreachable{namespace="ml",name="slow",trigger="a"}', values: 1x20}
      - {series: 'inferscale_latency_target_unreachable{namespace="ml",name="recovered",trigger="a"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: InferscaleTargetUnreachable, eval_time: 14m}
      - alertname: InferscaleTargetUnreachable
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: ml, name: slow, severity: warning}
            exp_annotations:
              summary: ml/slow cannot meet its latency target
              description: More replicas would not help. Raise latencyTarget, or make requests faster.

  - name: an error budget that burns
    interval: 1m
    input_series:
      - {series: 'inferscale_requests_total{namespace="ml",name="burning"}', values: 0+100x120}
      - {series: 'inferscale_late_requests_total{namespace="ml",name="burning"}', values: 0+5x120}
      - {series: 'inferscale_allowed_late_ratio{namespace="ml",name="burning"}', values: 0.01x120}
      - {series: 'inferscale_requests_total{namespace="ml",name="spending"}', values: 0+100x120}
      - {series: 'inferscale_late_requests_total{namespace="ml",name="spending"}', values: 0+1x120}
      - {series: 'inferscale_allowed_late_ratio{namespace="ml",name="spending"}', values: 0.01x120}
      - {series: 'inferscale_requests_total{namespace="ml",name="recovered"}', values: 0+100x120}
      - {series: 'inferscale_late_requests_total{namespace="ml",name="recovered"}', values: 0+50x20 1000x99}
      - {series: 'inferscale_allowed_late_ratio{namespace="ml",name="recovered"}', values: 0.01x120}
      - {series: 'inferscale_requests_total{namespace="ml",name="quiet"}', values: 0+0.1x120}
      - {series: 'inferscale_late_requests_total{namespace="ml",name="quiet"}', values: 0+0.02x120}
      - {series: 'inferscale_allowed_late_ratio{namespace="ml",name="quiet"}', values: 0.01x120}
      - {series: 'inferscale_requests_total{namespace="ml",name="paused"}', values: 0+100x120}
      - {series: 'inferscale_late_requests_total{namespace="ml",name="paused"}', values: 0+50x120}
      - {series: 'inferscale_allowed_late_ratio{namespace="ml",name="paused"}', values: 0.01x120}
      - {series: 'inferscale_paused{namespace="ml",name="paused"}', values: 1x120}
    alert_rule_test:
      - alertname: InferscaleErrorBudgetBurning
        eval_time: 2h
        exp_alerts:
          - exp_labels: {namespace: ml, name: burning, severity: warning}
            exp_annotations:
              summary: ml/burning is missing its latency target
              description: "Late requests run at 5 times the budget. For the episodes, run: inferscale explain --full ml/burning"

  - name: a paused workload
    interval: 1m
    input_series:
      - {series: 'inferscale_paused{namespace="ml",name="paused"}', values: 1x20}
      - {series: 'inferscale_queue_waiting{namespace="ml",name="paused",trigger="a"}', values: 3x20}
      - {series: 'inferscale_current_replicas{namespace="ml",name="paused"}', values: 0x20}
      - {series: 'inferscale_desired_replicas{namespace="ml",name="paused"}', values: 3x20}
      - {series: 'inferscale_max_replicas{namespace="ml",name="paused"}', values: 0x20}
      - {series: 'inferscale_unplaced_replicas{namespace="ml",name="paused"}', values: 1x20}
      - {series: 'inferscale_signal_state{namespace="ml",name="paused",signal="latency",state="unknown"}', values: 1x20}
      - {series: 'inferscale_latency_target_unreachable{namespace="ml",name="paused",trigger="a"}', values: 1x20}
    alert_rule_test:
      - {alertname: InferscaleWorkCannotWake, eval_time: 18m}
      - {alertname: InferscaleSignalUnknown, eval_time: 18m}
      - {alertname: InferscaleStuckAtMaximum, eval_time: 18m}
      - {alertname: InferscaleReplicasUnplaced, eval_time: 18m}
      - {alertname: InferscaleTargetUnreachable, eval_time: 18m}

  - name: jobs that are killed
    interval: 1m
    input_series:
      - {series: 'inferscale_killed_jobs_total{namespace="ml",name="rose"}', values: 0x70 1x60}
      - {series: 'inferscale_killed_jobs_total{namespace="ml",name="appeared"}', values: _x71 2x60}
      - {series: 'inferscale_killed_jobs_total{namespace="ml",name="quiet"}', values: 0x130}
      - {series: 'inferscale_killed_jobs_total{namespace="ml",name="old"}', values: 3x130}
      - {series: 'inferscale_killed_jobs_total{namespace="ml",name="gap"}', values: 3x56 stale _x9 3x63}
      - {series: 'inferscale_killed_jobs_total{namespace="ml",name="restarted"}', values: 3x70 0x60}
      - {series: 'inferscale_killed_jobs_total{namespace="ml",name="paused"}', values: 0x70 1x60}
      - {series: 'inferscale_paused{namespace="ml",name="paused"}', values: 1x130}
    alert_rule_test:
      - {alertname: InferscaleJobsKilled, eval_time: 70m}
      - alertname: InferscaleJobsKilled
        eval_time: 75m
        exp_alerts:
          - exp_labels: {namespace: ml, name: rose, severity: warning}
            exp_annotations:
              summary: ml/rose lost jobs with their pods
              description: "A pod went while it ran a job. Raise terminationGracePeriodSeconds above the longest job, and run: inferscale explain ml/rose"
          - exp_labels: {namespace: ml, name: appeared, severity: warning}
            exp_annotations:
              summary: ml/appeared lost jobs with their pods
              description: "A pod went while it ran a job. Raise terminationGracePeriodSeconds above the longest job, and run: inferscale explain ml/appeared"
      - {alertname: InferscaleJobsKilled, eval_time: 87m}

  - name: a busy fleet that is zeroed
    interval: 1m
    input_series:
      - {series: 'inferscale_zeroed_while_active_total{namespace="ml",name="rose"}', values: 0x70 1x60}
      - {series: 'inferscale_zeroed_while_active_total{namespace="ml",name="appeared"}', values: _x71 2x60}
      - {series: 'inferscale_zeroed_while_active_total{namespace="ml",name="quiet"}', values: 0x130}
      - {series: 'inferscale_zeroed_while_active_total{namespace="ml",name="old"}', values: 3x130}
      - {series: 'inferscale_zeroed_while_active_total{namespace="ml",name="gap"}', values: 3x56 stale _x9 3x63}
      - {series: 'inferscale_zeroed_while_active_total{namespace="ml",name="restarted"}', values: 3x70 0x60}
      - {series: 'inferscale_zeroed_while_active_total{namespace="ml",name="paused"}', values: 0x70 1x60}
      - {series: 'inferscale_paused{namespace="ml",name="paused"}', values: 1x130}
    alert_rule_test:
      - {alertname: InferscaleZeroedWhileActive, eval_time: 70m}
      - alertname: InferscaleZeroedWhileActive
        eval_time: 75m
        exp_alerts:
          - exp_labels: {namespace: ml, name: rose, severity: critical}
            exp_annotations:
              summary: ml/rose was taken to zero while it had work
              description: "KEDA found it inactive. See that inferscale may patch its ScaledObject, and run: inferscale explain ml/rose"
          - exp_labels: {namespace: ml, name: appeared, severity: critical}
            exp_annotations:
              summary: ml/appeared was taken to zero while it had work
              description: "KEDA found it inactive. See that inferscale may patch its ScaledObject, and run: inferscale explain ml/appeared"
      - {alertname: InferscaleZeroedWhileActive, eval_time: 87m}

  # From here on there is a sample every 15 s. KEDA's last call comes just before the sample at 5m.
  - name: the serving replica goes silent
    interval: 15s
    input_series:
      - {series: 'inferscale_last_call_age_seconds{job="inferscale",service="ours",namespace="ml",name="asleep"}', values: 0x20 stale}
      # Another installation is still called.
      - {series: 'inferscale_last_call_age_seconds{job="inferscale",service="other",namespace="web",name="chat"}', values: 3x200}
    alert_rule_test:
      - {alertname: InferscaleNotCalled, eval_time: 6m}
      - alertname: InferscaleNotCalled
        eval_time: 6m30s
        exp_alerts: &stalled
          - exp_labels: {job: inferscale, service: ours, severity: critical}
            exp_annotations:
              summary: KEDA has stopped calling inferscale, so nothing scales
              description: >-
                KEDA may be stalled on its connection to a pod that hangs, or whose node is lost.
                Delete the silent inferscale pod if it is still there, and run:
                kubectl -n keda rollout restart deployment/keda-operator
      - {alertname: InferscaleNotCalled, eval_time: 22m, exp_alerts: *stalled}
      - {alertname: InferscaleNotCalled, eval_time: 36m}

  - name: only KEDA's packets are lost, the trigger expires, and KEDA reconnects after 17 minutes
    interval: 15s
    input_series:
      - {series: 'inferscale_last_call_age_seconds{job="inferscale",service="ours",namespace="ml",name="a"}', values: 0x19 0+15x40 stale _x26 3x20}
      - {series: 'inferscale_max_replicas{namespace="ml",name="a"}', values: 8x60 stale}
      - {series: 'inferscale_signal_state{namespace="ml",name="a",signal="fleet",state="known"}', values: 1x60 stale}
    alert_rule_test:
      - {alertname: InferscaleNotCalled, eval_time: 6m}
      - {alertname: InferscaleNotCalled, eval_time: 6m45s, exp_alerts: *stalled}
      - {alertname: InferscaleNotCalled, eval_time: 21m45s, exp_alerts: *stalled}
      - {alertname: InferscaleNotCalled, eval_time: 22m}

  # Each service is an installation of its own.
  - name: no calls, and no stall
    interval: 15s
    input_series:
      - {series: 'inferscale_triggers{service="fresh"}', values: 0x200}
      - {series: 'inferscale_max_replicas{service="from-file",namespace="ml",name="from-file"}', values: 8x200}
      - {series: 'inferscale_signal_state{service="from-file",namespace="ml",name="from-file",signal="fleet",state="known"}', values: 1x200}

      - {series: 'inferscale_last_call_age_seconds{service="failover",pod="a",namespace="ml",name="moved"}', values: 0x20 stale}
      - {series: 'inferscale_last_call_age_seconds{service="failover",pod="b",namespace="ml",name="moved"}', values: _x25 3x175}

      - {series: 'inferscale_last_call_age_seconds{service="left",pod="a",namespace="ml",name="left"}', values: 0x19 0+15x40 stale}
      - {series: 'inferscale_last_call_age_seconds{service="left",pod="b",namespace="ml",name="left"}', values: _x21 3x179}
      - {series: 'inferscale_max_replicas{namespace="ml",name="left"}', values: 8x200}
      - {series: 'inferscale_signal_state{namespace="ml",name="left",signal="fleet",state="known"}', values: 1x200}

      - {series: 'inferscale_last_call_age_seconds{service="paused",namespace="ml",name="paused"}', values: 0x19 0+15x40 stale}
      - {series: 'inferscale_paused{namespace="ml",name="paused"}', values: _x21 1x39 stale}
      - {series: 'inferscale_max_replicas{namespace="ml",name="paused"}', values: 8x60 stale}
      - {series: 'inferscale_signal_state{namespace="ml",name="paused",signal="fleet",state="known"}', values: 1x60 stale}

      - {series: 'inferscale_last_call_age_seconds{service="deleted",namespace="ml",name="deleted"}', values: 0x19 0+15x40 stale}
      - {series: 'inferscale_max_replicas{namespace="ml",name="deleted"}', values: 8x60 stale}
      - {series: 'inferscale_signal_state{namespace="ml",name="deleted",signal="fleet",state="known"}', values: 1x20 stale}
      - {series: 'inferscale_signal_state{namespace="ml",name="deleted",signal="fleet",state="unknown"}', values: _x21 1x39 stale}

      # Deleted too. Without Kubernetes access, a fleet is known from its pods' addresses, and has no maximum.
      - {series: 'inferscale_last_call_age_seconds{service="no-access",namespace="ml",name="unseen"}', values: 0x19 0+15x40 stale}
      - {series: 'inferscale_signal_state{namespace="ml",name="unseen",signal="fleet",state="known"}', values: 1x60 stale}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="InferscaleNotCalled", alertstate="firing"}[1h])
        eval_time: 50m
