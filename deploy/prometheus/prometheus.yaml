# Scrapes the chart's pods in the namespace `headend`. The token is a read-only one.
rule_files: [alerts.yaml]

scrape_configs:
  - job_name: headend
    scrape_interval: 15s
    scheme: https
    tls_config:
      ca_file: /etc/prometheus/headend/ca.crt
      # Pods are reached by address, and all show the same certificate.
      server_name: headend-inventory
    authorization:
      credentials_file: /etc/prometheus/headend/token
    dns_sd_configs:
      - type: A
        port: 7480
        names:
          - headend-inventory-pods.headend.svc.cluster.local
          - headend-placement-pods.headend.svc.cluster.local
          - headend-renderer-pods.headend.svc.cluster.local
          - headend-operations-pods.headend.svc.cluster.local
          - headend-console-pods.headend.svc.cluster.local
    relabel_configs:
      - source_labels: [__meta_dns_name]
        regex: headend-(\w+)-pods\..*
        target_label: service
