# Each fault lasts from minute 10 to minute 30, with healthy traffic before and after.
rule_files: [../../k8s/monitoring/config/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: monolift_ready{instance="a"}
        values: 1x9 0x19 1x30
      - series: monolift_ready{instance="b"}
        values: 1x9 stale
    alert_rule_test:
      - {alertname: MonoliftAbsent, eval_time: 9m}
      - alertname: MonoliftAbsent
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica is ready.
              runbook: docs/monitoring.md#runbook
      - {alertname: MonoliftAbsent, eval_time: 50m}
  - interval: 1m
    input_series:
      - series: monolift_request_seconds_count{priority="live"}
        values: 0+600x60
      - series: monolift_request_seconds_bucket{priority="live", le="0.25"}
        values: 0+600x10 6570+570x19 18000+600x30
      - series: monolift_request_seconds_count{priority="batch"}
        values: 0+600x60
    alert_rule_test:
      - {alertname: MonoliftSlow, eval_time: 9m}
      - alertname: MonoliftSlow
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Over 1% of live answers take more than 250 ms.
              runbook: docs/monitoring.md#runbook
      - {alertname: MonoliftSlow, eval_time: 50m}
  - interval: 1m
    input_series:
      - series: monolift_requests_total{priority="live", outcome="answered"}
        values: 0+600x60
      - series: monolift_requests_total{priority="live", outcome="internal"}
        values: 0x10 30+30x19 600x30
      - series: monolift_requests_total{priority="live", outcome="invalid"}
        values: 0+600x60
    alert_rule_test:
      - {alertname: MonoliftErrors, eval_time: 9m}
      - alertname: MonoliftErrors
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The model fails on over 1% of sound requests.
              runbook: docs/monitoring.md#runbook
      - {alertname: MonoliftErrors, eval_time: 50m}
  - interval: 1m
    input_series:
      - series: monolift_requests_total{priority="live", outcome="answered"}
        values: 0+600x60
      - series: monolift_requests_total{priority="live", outcome="overloaded"}
        values: 0x10 30+30x19 600x30
      - series: monolift_requests_total{priority="batch", outcome="overloaded"}
        values: 0+600x60
    alert_rule_test:
      - {alertname: MonoliftShedding, eval_time: 9m}
      - alertname: MonoliftShedding
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 1% of live requests are refused, or outlive their deadline.
              runbook: docs/monitoring.md#runbook
      - {alertname: MonoliftShedding, eval_time: 50m}
  - interval: 1m
    input_series:
      - series: monolift_restarts_total
        values: 0x10 1+1x19 20x30
    alert_rule_test:
      - {alertname: MonoliftRestarting, eval_time: 9m}
      - alertname: MonoliftRestarting
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Triton keeps being restarted in one replica.
              runbook: docs/monitoring.md#runbook
      - {alertname: MonoliftRestarting, eval_time: 50m}
