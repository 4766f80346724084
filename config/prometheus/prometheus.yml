# A whole Prometheus configuration for one daemon: prometheus --config.file=prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: cbcdmon
    static_configs:
      - targets: ["127.0.0.1:9480"]
    # If the daemon has a token:
    # authorization: { credentials_file: /etc/prometheus/cbcdmon-token }
