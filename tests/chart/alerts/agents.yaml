# What only Prometheus can see: agents that are absent or stuck, and trends.
# Each check lists every alert that fires; one with no samples expects silence.
rule_files: [../../../monitoring/rules.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy node with a wrong clock
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_last_round_timestamp_seconds{job="nodenet", node="w1"}', values: -9000+60x120}
      - {series: 'nodenet_healthy{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'kube_node_info{node="w1"}', values: 1x120}
      - {series: 'kube_node_info{node="win", os_image="Windows Server"}', values: 1x120}
      - {series: 'nodenet_pool_used_addresses{job="nodenet", node="w1", cidr="a"}', values: 200x120}
      - {series: 'nodenet_pool_capacity_addresses{job="nodenet", node="w1", cidr="a"}', values: 253x120}
    promql_expr_test:
      - {expr: &firing 'max without (alertstate, namespace) (ALERTS{alertstate="firing", namespace="nodenet"})', eval_time: 20m}
      - {expr: *firing, eval_time: 100m}

  - name: an agent is down
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 0+0x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="NodenetAgentAbsent", id="agent-absent", level="warning", severity="warning", node="w2"}', value: 1}

  - name: a node has no agent
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'kube_node_info{node="w2"}', values: 1x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="NodenetAgentAbsent", id="agent-absent", level="warning", severity="warning", node="w2"}', value: 1}

  - name: a node was removed
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 1 0 0 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m}

  - name: most agents are down
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 1x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 0+0x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 0+0x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetAgentAbsent", id="agent-absent", level="warning", severity="warning"}', value: 1}

  - name: every agent is down
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="cp"}', values: 0+0x120}
      - {series: 'up{job="nodenet", node="w1"}', values: 0+0x120}
      - {series: 'up{job="nodenet", node="w2"}', values: 0+0x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetScrapesLost", severity="critical"}', value: 1}

  - name: no agent is discovered
    interval: 1m
    input_series:
      - {series: 'kube_node_info{node="w1"}', values: 1x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetScrapesLost", severity="critical"}', value: 1}

  - name: an agent is stuck
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_last_round_timestamp_seconds{job="nodenet", node="w1"}', values: 0+60x10 600x100}
      - {series: 'nodenet_healthy{job="nodenet", node="w1"}', values: 1x10 0x100}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m}
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="NodenetAgentStuck", id="agent-stuck", level="warning", severity="warning", node="w1"}', value: 1}

  - name: an agent can judge nothing
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_healthy{job="nodenet", node="w1"}', values: 0+0x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="NodenetVerdictUnknown", id="verdict-unknown", level="warning", severity="warning", node="w1"}', value: 1}

  - name: a failing verdict is not an unknown one
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_healthy{job="nodenet", node="w1"}', values: 0+0x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="kube-proxy-down", level="critical", scope="node"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodenetServiceNetworkFailing", id="kube-proxy-down", level="critical", severity="critical", node="w1"}', value: 1}

  - name: a pool fills steadily
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_pool_used_addresses{job="nodenet", node="w1", cidr="a"}', values: 100+1x120}
      - {series: 'nodenet_pool_capacity_addresses{job="nodenet", node="w1", cidr="a"}', values: 253x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 50m}
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="NodenetPoolWillRunOut", id="pool-forecast", level="warning", severity="warning", node="w1"}', value: 1}

  - name: a pool that grows on demand fills
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_pool_used_addresses{job="nodenet", node="w1", cidr="a"}', values: 100+1x120}
      - {series: 'nodenet_pool_capacity_addresses{job="nodenet", node="w1", cidr="a"}', values: 253x120}
      - {series: 'nodenet_pool_may_fill{job="nodenet", node="w1", cidr="a", limit="grows"}', values: 1x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 90m}

  - name: a pool's use jumps once
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_pool_used_addresses{job="nodenet", node="w1", cidr="a"}', values: 10x30 200x90}
      - {series: 'nodenet_pool_capacity_addresses{job="nodenet", node="w1", cidr="a"}', values: 253x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 62m}
      - {expr: *firing, eval_time: 70m}
      - {expr: *firing, eval_time: 90m}

  - name: a pool fills because it leaks
    interval: 1m
    input_series:
      - {series: 'up{job="nodenet", node="w1"}', values: 1x120}
      - {series: 'nodenet_pool_used_addresses{job="nodenet", node="w1", cidr="a"}', values: 100+1x120}
      - {series: 'nodenet_pool_capacity_addresses{job="nodenet", node="w1", cidr="a"}', values: 253x120}
      - {series: 'nodenet_finding{job="nodenet", node="w1", id="pool-leaked", level="warning", scope="node"}', values: 1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="NodenetPoolLeaking", id="pool-leaked", level="warning", severity="warning", node="w1"}', value: 1}
