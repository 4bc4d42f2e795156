# For a Prometheus without the operator, running in the cluster. It must be allowed to list and watch pods.
rule_files:
  - rules.yaml
scrape_configs:
  - job_name: nodenet
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - role: pod
            label: app.kubernetes.io/name=nodenet,app.kubernetes.io/component=agent
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: http
        action: keep
      # The alerts and dashboards need this label.
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: node
