# Alert rules for cbcdmon. Check changes with: promtool test rules alerts.test.yml
groups:
  - name: cbcdmon
    rules:
      - alert: CbcdmonDown
        expr: up{job="cbcdmon"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer: its streams may not be watched"

      - alert: CbcdmonStreamDown
        expr: cbcdmon_stream_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.stream }} is down"

      # A stream that keeps dropping is never down for long enough to fire the rule above.
      - alert: CbcdmonStreamFlapping
        expr: changes(cbcdmon_stream_up[15m]) > 4
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.stream }} keeps reconnecting"

      - alert: CbcdmonStreamLagging
        expr: cbcdmon_stream_lag_seconds > 5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.stream }} is examined late, so its alerts are late"

      - alert: CbcdmonStreamSkipped
        expr: increase(cbcdmon_stream_skipped_seconds_total[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Parts of {{ $labels.stream }} are not examined: the machine is overloaded"

      - alert: CbcdmonOutboxGrowing
        expr: cbcdmon_outbox_events > cbcdmon_outbox_events offset 5m and cbcdmon_outbox_oldest_age_seconds > 60
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "Undelivered events pile up on {{ $labels.instance }}"

      - alert: CbcdmonDeliveryStalled
        expr: cbcdmon_outbox_oldest_age_seconds > 600
        labels: { severity: critical }
        annotations:
          summary: "An event has waited over ten minutes for delivery on {{ $labels.instance }}"

      - alert: CbcdmonDiskLow
        expr: cbcdmon_disk_free_bytes / cbcdmon_disk_size_bytes < 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Under 10% of the {{ $labels.store }} disk is free on {{ $labels.instance }}"

      - alert: CbcdmonJournalNotWritable
        expr: cbcdmon_events_unjournaled > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} holds events in memory: free some disk space"

      - alert: CbcdmonReloadFailed
        expr: cbcdmon_config_reload_success == 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its new configuration and runs on the old one"
