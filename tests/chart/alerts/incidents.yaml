# One incident is one alert, and two are two.
# Each check lists every alert that fires; one with no samples expects silence.
rule_files: [../../../monitoring/rules.yaml]
evaluation_interval: 1m
tests:
  - name: a cluster's cause
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="cp", id="dns-no-endpoints", level="critical", scope="cluster"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="dns-no-endpoints", level="critical", scope="cluster"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w2", id="dns-no-endpoints", level="critical", scope="cluster"}', values: 1x120}
    promql_expr_test:
      - expr: &firing 'max without (alertstate, namespace) (ALERTS{alertstate="firing", namespace="nodenet"})'
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetDnsFailing", id="dns-no-endpoints", level="critical", severity="critical"}', value: 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: NodenetDnsFailing
        exp_alerts:
          - exp_labels: {id: dns-no-endpoints, level: critical, severity: critical, namespace: nodenet}
            exp_annotations:
              summary: 'Cluster DNS is failing on 3 node(s): dns-no-endpoints'
              description: >-
                Nodes include: cp w1 w2. The DNS Service has no ready pod. No pod can resolve any name.
                First step: `kubectl -n kube-system get pods -l k8s-app=kube-dns`.
                Evidence: `nodenet cluster -n nodenet`. Runbook: `nodenet explain dns-no-endpoints`.

  - name: a cluster's cause at two levels
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="cp", id="apiserver-unreachable", level="critical", scope="cluster"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="apiserver-unreachable", level="warning", scope="cluster"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetServiceNetworkFailing", id="apiserver-unreachable", level="critical", severity="critical"}', value: 1}

  - name: a node's cause in both families
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="forward-blocked", level="critical", scope="node", family="ipv4"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="forward-blocked", level="critical", scope="node", family="ipv6"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetServiceNetworkFailing", id="forward-blocked", level="critical", severity="critical", node="w1"}', value: 1}

  - name: a node's cause on most nodes
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="kube-proxy-down", level="critical", scope="node"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w2", id="kube-proxy-down", level="critical", scope="node"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetServiceNetworkFailing", id="kube-proxy-down", level="critical", severity="critical"}', value: 1}

  - name: a node's cause that spreads over two minutes
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w3"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w4"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w5"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w6"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="kube-proxy-down", level="critical", scope="node"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w2", id="kube-proxy-down", level="critical", scope="node"}', values: _ 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w3", id="kube-proxy-down", level="critical", scope="node"}', values: _ _ 1x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m}
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="NodenetServiceNetworkFailing", id="kube-proxy-down", level="critical", severity="critical"}', value: 1}

  - name: the same cause on two nodes of seven
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w3"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w4"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w5"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w6"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="kube-proxy-down", level="critical", scope="node"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w2", id="kube-proxy-down", level="critical", scope="node"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetServiceNetworkFailing", id="kube-proxy-down", level="critical", severity="critical", node="w1"}', value: 1}
          - {labels: '{alertname="NodenetServiceNetworkFailing", id="kube-proxy-down", level="critical", severity="critical", node="w2"}', value: 1}

  - name: two causes on one node
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="kube-proxy-down", level="critical", scope="node"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="pool-exhausted", level="critical", scope="node"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetServiceNetworkFailing", id="kube-proxy-down", level="critical", severity="critical", node="w1"}', value: 1}
          - {labels: '{alertname="NodenetPoolExhausted", id="pool-exhausted", level="critical", severity="critical", node="w1"}', value: 1}

  - name: others name a node that knows its fault
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w2", id="forward-blocked", level="critical", scope="node"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="cp", id="peer-pods-unreachable", level="warning", scope="node", subject="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="peer-pods-unreachable", level="warning", scope="node", subject="w2"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetServiceNetworkFailing", id="forward-blocked", level="critical", severity="critical", node="w2"}', value: 1}

  - name: others name a node whose own finding is only a warning
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w2", id="pool-leaked", level="warning", scope="node"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="cp", id="peer-pods-unreachable", level="warning", scope="node", subject="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="peer-pods-unreachable", level="warning", scope="node", subject="w2"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetBetweenNodesFailing", id="peer-pods-unreachable", level="warning", severity="warning", node="w2"}', value: 1}
          - {labels: '{alertname="NodenetPoolLeaking", id="pool-leaked", level="warning", severity="warning", node="w2"}', value: 1}

  - name: others name a node that cannot be scraped
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 0+0x120}
      - {series: 'nodenet_finding{job="nodenet", node="cp", id="peer-node-unreachable", level="warning", scope="node", subject="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="peer-node-unreachable", level="warning", scope="node", subject="w2"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetBetweenNodesFailing", id="peer-node-unreachable", level="warning", severity="warning", node="w2"}', value: 1}

  - name: one node names one other
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="peer-pods-unreachable", level="warning", scope="node", subject="w2"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetBetweenNodesFailing", id="peer-pods-unreachable", level="warning", severity="warning", node="w2"}', value: 1}

  - name: one node names the others, and one of them names it
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w2", id="mtu-blackhole", level="critical", scope="node", subject="cp"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w2", id="mtu-blackhole", level="critical", scope="node", subject="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="cp", id="mtu-blackhole", level="critical", scope="node", subject="w2"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetBetweenNodesFailing", id="mtu-blackhole", level="critical", severity="critical", node="w2"}', value: 1}

  - name: two nodes name each other
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w3"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w4"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w5"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w6"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="peer-pods-unreachable", level="warning", scope="node", subject="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w2", id="peer-pods-unreachable", level="warning", scope="node", subject="w1"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetBetweenNodesFailing", id="peer-pods-unreachable", level="warning", severity="warning"}', value: 1}

  - name: every node names every other
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="cp", id="peer-pods-unreachable", level="critical", scope="node", subject="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="cp", id="peer-pods-unreachable", level="critical", scope="node", subject="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="peer-pods-unreachable", level="critical", scope="node", subject="cp"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="peer-pods-unreachable", level="critical", scope="node", subject="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w2", id="peer-pods-unreachable", level="critical", scope="node", subject="cp"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w2", id="peer-pods-unreachable", level="critical", scope="node", subject="w1"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetBetweenNodesFailing", id="peer-pods-unreachable", level="critical", severity="critical"}', value: 1}

  - name: a missing route is the fault of the node that lacks it
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="pod-route-missing", level="critical", scope="node", subject="w2"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w2", id="peer-pods-unreachable", level="warning", scope="node", subject="w1"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetBetweenNodesFailing", id="pod-route-missing", level="critical", severity="critical", node="w1"}', value: 1}

  - name: outages that add up say so, and name the other ids
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="kube-proxy-down", level="critical", scope="node"}', values: 1 1 stale _ _ _ _ _ 1 1 stale}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="forward-blocked", level="critical", scope="node"}', values: _ _ _ _ 1 stale}
    alert_rule_test:
      - eval_time: 14m
        alertname: NodenetServiceNetworkFailing
        exp_alerts:
          - exp_labels: {id: kube-proxy-down, level: critical, severity: critical, node: w1, namespace: nodenet}
            exp_annotations:
              summary: 'The service network is failing on w1: kube-proxy-down'
              description: >-
                Node: w1. kube-proxy is not running. Pods there cannot reach Services.
                First step: `kubectl -n kube-system get pods -l k8s-app=kube-proxy -o wide`.
                Evidence: `nodenet cluster -n nodenet`. It comes and goes, also as forward-blocked.
                `nodenet history -n nodenet` lists the outages. Runbook: `nodenet explain kube-proxy-down`.
