# Each alert on findings, quiet and firing.
# Each check lists every alert that fires; one with no samples expects silence.
rule_files: [../../../monitoring/rules.yaml]
evaluation_interval: 1m
tests:
  - name: dns-port-blocked waits, fires and clears
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="dns-port-blocked", level="critical", scope="node"}', values: 1x20}
    promql_expr_test:
      - {expr: &firing 'max without (alertstate, namespace) (ALERTS{alertstate="firing", namespace="nodenet"})', eval_time: 2m}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="NodenetDnsFailing", id="dns-port-blocked", level="critical", severity="critical", node="w1"}', value: 1}
      - {expr: *firing, eval_time: 23m}

  - name: dns-lossy waits, fires and clears
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="dns-lossy", level="warning", scope="node"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="NodenetDnsFailing", id="dns-lossy", level="warning", severity="warning", node="w1"}', value: 1}
      - {expr: *firing, eval_time: 23m}

  - name: kube-proxy-down waits, fires and clears
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="kube-proxy-down", level="critical", scope="node"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="NodenetServiceNetworkFailing", id="kube-proxy-down", level="critical", severity="critical", node="w1"}', value: 1}
      - {expr: *firing, eval_time: 23m}
    alert_rule_test:
      - eval_time: 3m
        alertname: NodenetServiceNetworkFailing
        exp_alerts:
          - exp_labels: {id: kube-proxy-down, level: critical, severity: critical, node: w1, namespace: nodenet}
            exp_annotations:
              summary: 'The service network is failing on w1: kube-proxy-down'
              description: >-
                Node: w1. kube-proxy is not running. Pods there cannot reach Services.
                First step: `kubectl -n kube-system get pods -l k8s-app=kube-proxy -o wide`.
                Evidence: `nodenet cluster -n nodenet`. Runbook: `nodenet explain kube-proxy-down`.

  - name: pool-exhausted waits, fires and clears
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="pool-exhausted", level="critical", scope="node"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="NodenetPoolExhausted", id="pool-exhausted", level="critical", severity="critical", node="w1"}', value: 1}
      - {expr: *firing, eval_time: 23m}

  - name: pool-nearly-full waits, fires and clears
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="pool-nearly-full", level="warning", scope="node"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="NodenetPoolNearlyFull", id="pool-nearly-full", level="warning", severity="warning", node="w1"}', value: 1}
      - {expr: *firing, eval_time: 23m}

  - name: pool-leaked waits, fires and clears
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="pool-leaked", level="warning", scope="node"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="NodenetPoolLeaking", id="pool-leaked", level="warning", severity="warning", node="w1"}', value: 1}
      - {expr: *firing, eval_time: 23m}

  - name: cni-not-ready waits, fires and clears
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="cni-not-ready", level="critical", scope="node"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="NodenetPodAddressingWrong", id="cni-not-ready", level="critical", severity="critical", node="w1"}', value: 1}
      - {expr: *firing, eval_time: 23m}

  - name: ipv6-disabled waits, fires and clears
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="ipv6-disabled", level="critical", scope="node"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="NodenetDualStackBroken", id="ipv6-disabled", level="critical", severity="critical", node="w1"}', value: 1}
      - {expr: *firing, eval_time: 23m}

  - name: pod-cidr-family-missing waits, fires and clears
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="pod-cidr-family-missing", level="warning", scope="node"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="NodenetDualStackBroken", id="pod-cidr-family-missing", level="warning", severity="warning", node="w1"}', value: 1}
      - {expr: *firing, eval_time: 23m}

  - name: node-isolated waits, fires and clears
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="node-isolated", level="critical", scope="node"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="NodenetBetweenNodesFailing", id="node-isolated", level="critical", severity="critical", node="w1"}', value: 1}
      - {expr: *firing, eval_time: 23m}

  - name: unexplained-failure waits, fires and clears
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="unexplained-failure", level="critical", scope="node"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="NodenetOtherFinding", id="unexplained-failure", level="critical", severity="critical", node="w1"}', value: 1}
      - {expr: *firing, eval_time: 23m}

  - name: canary-missing waits, fires and clears
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="canary-missing", level="warning", scope="node"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="NodenetOtherFinding", id="canary-missing", level="warning", severity="warning", node="w1"}', value: 1}
      - {expr: *firing, eval_time: 23m}

  - name: each failing target is its own alert
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="target-failing", level="critical", scope="node", subject="db"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="target-failing", level="warning", scope="node", subject="w1"}', values: 1x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="NodenetTargetFailing", id="target-failing", level="critical", severity="critical", node="w1", target="db"}', value: 1}
          - {labels: '{alertname="NodenetTargetFailing", id="target-failing", level="warning", severity="warning", node="w1", target="w1"}', value: 1}

  - name: a brief fault is no page
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="kube-proxy-down", level="critical", scope="node"}', values: 1 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m}
      - {expr: *firing, eval_time: 4m}

  - name: a missed scrape does not restart the wait
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="kube-proxy-down", level="critical", scope="node"}', values: 1 1 stale 1 1}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="NodenetServiceNetworkFailing", id="kube-proxy-down", level="critical", severity="critical", node="w1"}', value: 1}
