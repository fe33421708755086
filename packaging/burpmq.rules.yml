# Prometheus alerts for `burpmq exporter`. The thresholds are those of each worker's [Health].
#
# A survey that fails withdraws its server's series. That must neither resolve an alert nor restart
# its `for`, so the rules take the last value within 10 minutes. By then BurpServerDown has fired.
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

      - alert: BurpmqNoServers
        expr: burpmq_broker_up == 1 unless on (job, instance) burp_up
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The exporter at {{ $labels.instance }} knows of no burp server: see burpmq status"

      - alert: BurpServerDown
        expr: burp_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "burp server {{ $labels.server }} does not answer"

      - alert: BurpNoClients
        expr: last_over_time(burp_clients[10m]) + last_over_time(burpmq_clients_unselected[10m]) == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The monitor sees no clients on {{ $labels.server }}: check restore_client in burp-server.conf"

      # 3 is unknown, which is no sign that a critical client has recovered.
      - alert: BurpBackupCritical
        expr: >-
          last_over_time(burpmq_client_severity[10m]) == 2
          or (last_over_time(burpmq_client_severity[10m]) == 3
              and last_over_time((burpmq_client_severity != 3)[10m:1m]) == 2)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.server }} has no recent good backup"

      # When a client turns critical, this goes on until the alert above takes over.
      - alert: BurpBackupWarning
        expr: >-
          last_over_time(burpmq_client_severity[10m]) > 0
          unless on (job, instance, server, name)
          ALERTS{alertname="BurpBackupCritical", alertstate="firing"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.server }} needs attention: see burpmq clients --problems"

      - alert: BurpmqPoolShort
        expr: last_over_time(burpmq_children_ready[10m]) < last_over_time(burpmq_children_wanted[10m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The pool for {{ $labels.server }} lacks children: see burpmq status"

      - alert: BurpmqDataUnsaved
        expr: last_over_time(burpmq_data_unsaved[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A worker of {{ $labels.server }} can't use its data_dir, so a restart would forget failed backups: see burpmq status"
