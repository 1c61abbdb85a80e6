# An example of Prometheus's configuration. docs/reference/monitoring.md says how to make the token.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: rota
    scrape_interval: 30s
    scheme: https
    metrics_path: /api/v1/metrics
    authorization:
      credentials_file: /etc/prometheus/rota-token
    static_configs:
      - targets: ["head.example.org:7600"]  # list a standby too; it answers once it leads
