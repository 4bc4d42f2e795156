# What only several clusters in one Prometheus can show. ../clusters.rs runs the other files' cases side by side.
rule_files: [../../../monitoring/rules.yaml]
evaluation_interval: 1m
tests:
  - name: one cluster's agents are all gone, and another never had any
    interval: 1m
    input_series:
      - {series: 'up{cluster="east", job="nodenet", node="w1"}', values: 1x30}
      - {series: 'up{cluster="west", job="nodenet", node="w1"}', values: 1 1 stale}
      - {series: 'kube_node_info{cluster="west", node="w1"}', values: 1x30}
      - {series: 'kube_node_info{cluster="north", node="w9"}', values: 1x30}
    promql_expr_test:
      - {expr: &firing 'max without (alertstate, namespace) (ALERTS{alertstate="firing"})', eval_time: 6m}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="NodenetScrapesLost", cluster="west", severity="critical"}', value: 1}

  - name: an alert names its cluster, and only that cluster's nodes
    interval: 1m
    input_series:
      - {series: 'up{cluster="east", job="nodenet", node="e1"}', values: 1x30}
      - {series: 'up{cluster="west", job="nodenet", node="w1"}', values: 1x30}
      - {series: 'nodenet_finding{cluster="east", job="nodenet", node="e1", id="dns-no-endpoints", level="critical", scope="cluster"}', values: 1x30}
      - {series: 'nodenet_finding{cluster="west", job="nodenet", node="w1", id="dns-no-endpoints", level="critical", scope="cluster"}', values: _x8 1x20}
    alert_rule_test:
      - eval_time: 10m
        alertname: NodenetDnsFailing
        exp_alerts:
          - exp_labels: {cluster: east, id: dns-no-endpoints, level: critical, severity: critical, namespace: nodenet}
            exp_annotations:
              summary: 'Cluster DNS is failing on 1 node(s) in east: dns-no-endpoints'
              description: >-
                Nodes include: e1. The DNS Service has no ready pod. No pod can resolve any name.
                First step: `kubectl -n kube-system get pods -l k8s-app=kube-dns`.
                Evidence: `nodenet cluster -n nodenet`. Runbook: `nodenet explain dns-no-endpoints`.
