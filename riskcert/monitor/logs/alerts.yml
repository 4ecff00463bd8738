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

      - alert: RiskcertScorecardAlarm
        expr: riskcert_scorecard_alarm == 1
        labels:
          severity: critical
        annotations:
          summary: >-
            Model {{ $labels.model }} has been shown to miss a condition on {{ $labels.metric }}
            {{- with $labels.class }} of {{ . }}{{ end }}{{ with $labels.segment }} in {{ . }}{{ end }}.

      # For better or for worse: the window's interval lies clear of the interval over all rows.
      - alert: RiskcertMetricMoved
        expr: >-
          riskcert_scorecard_recent_upper < riskcert_scorecard_lower
          or riskcert_scorecard_recent_lower > riskcert_scorecard_upper
        for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            The {{ $labels.metric }} of model {{ $labels.model }} has lately moved
            {{- with $labels.class }} for {{ . }}{{ end }}{{ with $labels.segment }} in {{ . }}{{ end }}.

      # The rest catch an alarm that is silent because it cannot see. A row is scored without a label
      # once it has waited max_delay, or if a budget did not draw it, so n alone proves nothing.
      - record: riskcert:with_label
        expr: >-
          riskcert_n
          - (riskcert_unknown or 0 * riskcert_n)
          - (riskcert_unlabelled or 0 * riskcert_n)
          - (riskcert_defaulted or 0 * riskcert_n)

      - alert: RiskcertNoLabels
        expr: >-
          changes(riskcert:with_label[1h]) == 0
          and (changes(riskcert_pending[1h]) > 0 or changes(riskcert_n[1h]) > 0)
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.model }} serves predictions, but none of them gets a label."

      - alert: RiskcertMostlyUncovered
        expr: riskcert_pending + 2 * (riskcert_unknown or 0 * riskcert_n) > riskcert_n
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Over half of the predictions of model {{ $labels.model }} are pending or unknown."

      - alert: RiskcertModelGone
        expr: max by (job, model) (max_over_time(riskcert_n[1d])) unless on (job, model) riskcert_n
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.model }} no longer reports a certificate."
