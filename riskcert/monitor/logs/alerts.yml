# Prometheus alerting rules for riskcert's gauges. Add this file to rule_files.
# Servers name it by this path, so it must not move.
groups:
  - name: riskcert
    rules:
      # The alarm is already a test with a stated error rate, so it needs no waiting period.
      - alert: RiskcertAlarm
        expr: riskcert_alarm == 1
        labels:
          severity: critical
        annotations:
          summary: "The risk of model {{ $labels.model }} has been shown to be above its tolerance."

      # The rest catch an alarm that is silent because it cannot see.
      - alert: RiskcertNoLabels
        expr: changes(riskcert_n[1h]) == 0 and changes(riskcert_pending[1h]) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.model }} serves predictions, but its certificate stands still."

      - alert: RiskcertMostlyUncovered
        expr: riskcert_pending > riskcert_n
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The certificate of model {{ $labels.model }} covers under half of its predictions."

      - alert: RiskcertModelGone
        expr: max by (job, model) (max_over_time(riskcert_n[1d])) unless on (job, model) riskcert_n
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.model }} no longer reports a certificate."
