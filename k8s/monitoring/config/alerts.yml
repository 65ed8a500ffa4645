groups:
  - name: monolift
    rules:
      - alert: MonoliftAbsent
        expr: absent(monolift_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is ready.
          runbook: docs/monitoring.md#runbook
      - alert: MonoliftSlow
        expr: |
          sum(rate(monolift_request_seconds_bucket{priority="live", le="0.25"}[5m]))
            / sum(rate(monolift_request_seconds_count{priority="live"}[5m])) < 0.99
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of live answers take more than 250 ms.
          runbook: docs/monitoring.md#runbook
      - alert: MonoliftErrors
        expr: |
          sum(rate(monolift_requests_total{outcome="internal"}[5m]))
            / sum(rate(monolift_requests_total{outcome=~"answered|internal"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The model fails on over 1% of sound requests.
          runbook: docs/monitoring.md#runbook
      - alert: MonoliftShedding
        expr: |
          sum(rate(monolift_requests_total{priority="live", outcome=~"overloaded|abandoned"}[5m]))
            / sum(rate(monolift_requests_total{priority="live"}[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of live requests are refused, or outlive their deadline.
          runbook: docs/monitoring.md#runbook
      - alert: MonoliftRestarting
        expr: increase(monolift_restarts_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: Triton keeps being restarted in one replica.
          runbook: docs/monitoring.md#runbook
