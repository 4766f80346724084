# Each rule is checked shortly before it should fire and once it should, beside a healthy series.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="cbcdmon",instance="x"}', values: '1 1 0 0 0' }
      - { series: 'up{job="other",instance="y"}', values: '0x4' }
    alert_rule_test:
      - { alertname: CbcdmonDown, eval_time: 2m, exp_alerts: [] }
      - alertname: CbcdmonDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: cbcdmon, instance: x }
            exp_annotations:
              summary: "x does not answer: its streams may not be watched"

  - interval: 1m
    input_series:
      - { series: 'cbcdmon_stream_up{stream="a"}', values: '1 1 0 0 0' }
      - { series: 'cbcdmon_stream_up{stream="b"}', values: '1 1 0 1 0' }
    alert_rule_test:
      - { alertname: CbcdmonStreamDown, eval_time: 3m, exp_alerts: [] }
      - alertname: CbcdmonStreamDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, stream: a }
            exp_annotations:
              summary: "a is down"

  - interval: 1m
    input_series:
      - { series: 'cbcdmon_stream_up{stream="a"}', values: '1 0 1 0 1 0 1' }
      - { series: 'cbcdmon_stream_up{stream="b"}', values: '1 0 0 0 0 1 1' }
    alert_rule_test:
      - { alertname: CbcdmonStreamFlapping, eval_time: 4m, exp_alerts: [] }
      - alertname: CbcdmonStreamFlapping
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, stream: a }
            exp_annotations:
              summary: "a keeps reconnecting"

  - interval: 1m
    input_series:
      - { series: 'cbcdmon_stream_lag_seconds{stream="a"}', values: '0 8x9' }
      - { series: 'cbcdmon_stream_lag_seconds{stream="b"}', values: '0 9 9 1x7' }
    alert_rule_test:
      - { alertname: CbcdmonStreamLagging, eval_time: 5m, exp_alerts: [] }
      - alertname: CbcdmonStreamLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, stream: a }
            exp_annotations:
              summary: "a is examined late, so its alerts are late"

  - interval: 1m
    input_series:
      - { series: 'cbcdmon_stream_skipped_seconds_total{stream="a"}', values: '0 0 0 20' }
      - { series: 'cbcdmon_stream_skipped_seconds_total{stream="b"}', values: '7x3' }
    alert_rule_test:
      - { alertname: CbcdmonStreamSkipped, eval_time: 2m, exp_alerts: [] }
      - alertname: CbcdmonStreamSkipped
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, stream: a }
            exp_annotations:
              summary: "Parts of a are not examined: the machine is overloaded"

  - interval: 1m
    input_series:
      - { series: 'cbcdmon_outbox_events{instance="x"}', values: '0x4 10+10x9' }
      - { series: 'cbcdmon_outbox_oldest_age_seconds{instance="x"}', values: '0x4 30+60x9' }
      - { series: 'cbcdmon_outbox_events{instance="y"}', values: '900-50x14' }
      - { series: 'cbcdmon_outbox_oldest_age_seconds{instance="y"}', values: '500x14' }
    alert_rule_test:
      - { alertname: CbcdmonOutboxGrowing, eval_time: 7m, exp_alerts: [] }
      - alertname: CbcdmonOutboxGrowing
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: x }
            exp_annotations:
              summary: "Undelivered events pile up on x"

  - interval: 1m
    input_series:
      - { series: 'cbcdmon_outbox_oldest_age_seconds{instance="x"}', values: '0+60x12' }
      - { series: 'cbcdmon_outbox_oldest_age_seconds{instance="y"}', values: '0x12' }
    alert_rule_test:
      - { alertname: CbcdmonDeliveryStalled, eval_time: 10m, exp_alerts: [] }
      - alertname: CbcdmonDeliveryStalled
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, instance: x }
            exp_annotations:
              summary: "An event has waited over ten minutes for delivery on x"

  - interval: 1m
    input_series:
      - { series: 'cbcdmon_disk_free_bytes{instance="x",store="state"}', values: '50 9x11' }
      - { series: 'cbcdmon_disk_size_bytes{instance="x",store="state"}', values: '100x12' }
      - { series: 'cbcdmon_disk_free_bytes{instance="x",store="library"}', values: '11x12' }
      - { series: 'cbcdmon_disk_size_bytes{instance="x",store="library"}', values: '100x12' }
    alert_rule_test:
      - { alertname: CbcdmonDiskLow, eval_time: 10m, exp_alerts: [] }
      - alertname: CbcdmonDiskLow
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, instance: x, store: state }
            exp_annotations:
              summary: "Under 10% of the state disk is free on x"

  - interval: 1m
    input_series:
      - { series: 'cbcdmon_events_unjournaled{instance="x"}', values: '0 3 5' }
      - { series: 'cbcdmon_events_unjournaled{instance="y"}', values: '0x2' }
    alert_rule_test:
      - { alertname: CbcdmonJournalNotWritable, eval_time: 1m, exp_alerts: [] }
      - alertname: CbcdmonJournalNotWritable
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, instance: x }
            exp_annotations:
              summary: "x holds events in memory: free some disk space"

  - interval: 1m
    input_series:
      - { series: 'cbcdmon_config_reload_success{instance="x"}', values: '1 1 0' }
      - { series: 'cbcdmon_config_reload_success{instance="y"}', values: '1x2' }
    alert_rule_test:
      - { alertname: CbcdmonReloadFailed, eval_time: 1m, exp_alerts: [] }
      - alertname: CbcdmonReloadFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: x }
            exp_annotations:
              summary: "x refused its new configuration and runs on the old one"
