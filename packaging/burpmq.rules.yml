# Prometheus alerts for `burpmq exporter`. The thresholds are those of each worker's [Health].
groups:
  - name: burpmq
    rules:
      - alert: BurpmqExporterDown
        expr: up{job="burpmq"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The exporter at {{ $labels.instance }} is down, so no backup is being watched"

      - alert: BurpmqBrokerDown
        expr: burpmq_broker_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The exporter at {{ $labels.instance }} gets no answer from its broker"

      - alert: BurpServerDown
        expr: burp_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "burp server {{ $labels.server }} does not answer"

      - alert: BurpBackupCritical
        expr: burpmq_client_severity == 2
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.server }} has no recent good backup"

      # 1 is failed, empty, shrunk or old, and 3 is unknown.
      - alert: BurpBackupWarning
        expr: burpmq_client_severity == 1 or burpmq_client_severity == 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.server }} needs attention: see burpmq clients --problems"

      - alert: BurpmqPoolShort
        expr: burpmq_children_ready < burpmq_children_wanted
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The pool for {{ $labels.server }} lacks children: see burpmq status"

      - alert: BurpmqDataUnsaved
        expr: burpmq_data_unsaved > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A worker of {{ $labels.server }} can't use its data_dir, so a restart would forget failed backups: see burpmq status"
