# Made from the chart by monitoring/render-rules. Do not edit.
groups:
  - name: nodenet
    rules:
      # Bridges a missed scrape or a restart of the agent.
      - record: nodenet:finding:recent
        expr: max by (node, id, level, scope, subject) (max_over_time(nodenet_finding{job="nodenet"}[1m]))
      # Findings whose subject is another node. A missing route or entry names a peer too, but the fault is the reporter's.
      - record: nodenet:finding:about_peer
        expr: |-
          nodenet:finding:recent{scope="node", id!~"pod-route-missing|tunnel-entry-wrong|target-failing"}
          and on (subject) label_replace(up{job="nodenet"}, "subject", "$1", "node", "(.+)")
      # The others, and what only Prometheus can see.
      - record: nodenet:finding:own
        expr: |-
          max by (node, id, level, scope, target) (
            label_replace(nodenet:finding:recent{id="target-failing"}, "target", "$1", "subject", "(.*)")
            or (nodenet:finding:recent{id!="target-failing"} unless nodenet:finding:about_peer)
          )
      - record: nodenet:finding:own
        labels: {id: agent-absent, level: warning, scope: agent}
        expr: |-
          (max by (node) (up{job="nodenet"}) or 0 * max by (node) (kube_node_info{os_image!~"Windows.*", node!~"fargate-.*|virtual-.*"})) == 0
          and on () max(up{job="nodenet"}) == 1
          unless on (node) label_replace(group by (subject) (nodenet:finding:about_peer), "node", "$1", "subject", "(.+)")
      # By change and not by age, so that a node's wrong clock does not matter.
      - record: nodenet:finding:own
        labels: {id: agent-stuck, level: warning, scope: agent}
        expr: |-
          max by (node) (changes(nodenet_last_round_timestamp_seconds{job="nodenet"}[3m]) == 0 and nodenet_last_round_timestamp_seconds{job="nodenet"})
      - record: nodenet:finding:own
        labels: {id: verdict-unknown, level: warning, scope: agent}
        expr: |-
          max by (node) (nodenet_healthy{job="nodenet"}) == 0
          unless on (node) nodenet:finding:recent{level="critical"}
          unless on (node) nodenet:finding:own{id="agent-stuck"}
      # Use must still be rising, or one jump would be extrapolated for the whole window.
      - record: nodenet:finding:own
        labels: {id: pool-forecast, level: warning, scope: agent}
        expr: |-
          max by (node) (
            predict_linear(nodenet_pool_used_addresses{job="nodenet"}[1h], 4 * 3600) >= nodenet_pool_capacity_addresses{job="nodenet"}
            and 100 * nodenet_pool_used_addresses{job="nodenet"} / nodenet_pool_capacity_addresses{job="nodenet"} >= 50
            and delta(nodenet_pool_used_addresses{job="nodenet"}[15m]) > 0
          )
          unless on (node) nodenet:finding:recent{id=~"pool-exhausted|pool-nearly-full|pool-leaked"}
      # A complaint about a node that reports a critical fault of its own adds nothing.
      - record: nodenet:finding:complaint
        expr: |-
          nodenet:finding:about_peer
          unless on (subject) label_replace(nodenet:finding:own{scope="node", level="critical"}, "subject", "$1", "node", "(.+)")
      # How many complaints involve each node. Being named weighs more than naming.
      - record: nodenet:complaints:weight
        expr: |-
          sum by (id, node) (
            nodenet:finding:complaint
            or 1.01 * label_replace(
              label_replace(nodenet:finding:complaint, "reporter", "$1", "node", "(.+)"), "node", "$1", "subject", "(.+)"
            )
          )
      - record: nodenet:complaints:heaviest
        expr: |-
          nodenet:complaints:weight == on (id) group_left max by (id) (nodenet:complaints:weight)
      # The one node that is part of every complaint, if there is one.
      - record: nodenet:complaints:culprit
        expr: |-
          group by (id, node) (
            nodenet:complaints:heaviest >= on (id) group_left count by (id) (nodenet:finding:complaint)
            and on (id) count by (id) (nodenet:complaints:heaviest) == 1
          )
      # Each finding, on the node at fault where that is known, else on the node that reports it.
      - record: nodenet:finding:located
        expr: |-
          group by (node, id, level, scope, target) (
            nodenet:finding:own
            or (nodenet:finding:complaint unless on (id) nodenet:complaints:culprit)
            or group by (id, level, scope) (nodenet:finding:complaint) * on (id) group_left (node) nodenet:complaints:culprit
          )
      - record: nodenet:finding:nodes
        expr: count by (id, target) (group by (node, id, target) (nodenet:finding:located))
      # Findings that are one incident however many nodes report them.
      - record: nodenet:finding:shared
        expr: |-
          group by (id, target) (
            nodenet:finding:located{scope="cluster"}
            or (nodenet:finding:complaint unless on (id) nodenet:complaints:culprit)
            or nodenet:finding:nodes >= 3
            or (nodenet:finding:nodes > 1) > scalar(count(group by (node) (up{job="nodenet"}))) / 2
          )
      # The value is the number of nodes. A shared cause has no node label.
      - record: nodenet:cause
        expr: |-
          group by (node, id, level, target) (nodenet:finding:located unless on (id, target) nodenet:finding:shared)
          or group by (id, level, target) (nodenet:finding:located and on (id, target) nodenet:finding:shared)
            * on (id, target) group_left nodenet:finding:nodes
      - alert: NodenetDnsFailing
        expr: nodenet:cause{level="critical", id=~"dns-.*"}
        for: 3m
        labels: {"severity":"critical"}
        annotations:
          summary: 'Cluster DNS is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetDnsFailing
        expr: nodenet:cause{level="warning", id=~"dns-.*"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"severity":"warning"}
        annotations:
          summary: 'Cluster DNS is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetServiceNetworkFailing
        expr: nodenet:cause{level="critical", id=~"kube-proxy-down|service-.*|apiserver-.*|ip-forwarding-off|forward-blocked|bridge-netfilter-off|hairpin-off|conntrack-full|neighbour-table-full|proxy-captures-cluster|pod-egress-failing|host-port-failing"}
        for: 3m
        labels: {"severity":"critical"}
        annotations:
          summary: 'The service network is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetServiceNetworkFailing
        expr: nodenet:cause{level="warning", id=~"kube-proxy-down|service-.*|apiserver-.*|ip-forwarding-off|forward-blocked|bridge-netfilter-off|hairpin-off|conntrack-full|neighbour-table-full|proxy-captures-cluster|pod-egress-failing|host-port-failing"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"severity":"warning"}
        annotations:
          summary: 'The service network is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetPoolExhausted
        expr: nodenet:cause{level="critical", id=~"pool-exhausted"}
        for: 3m
        labels: {"severity":"critical"}
        annotations:
          summary: 'No pod address is left on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetPoolExhausted
        expr: nodenet:cause{level="warning", id=~"pool-exhausted"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"severity":"warning"}
        annotations:
          summary: 'No pod address is left on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetPoolNearlyFull
        expr: nodenet:cause{level="critical", id=~"pool-nearly-full"}
        for: 3m
        labels: {"severity":"critical"}
        annotations:
          summary: 'Few pod addresses are left on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetPoolNearlyFull
        expr: nodenet:cause{level="warning", id=~"pool-nearly-full"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"severity":"warning"}
        annotations:
          summary: 'Few pod addresses are left on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetPoolLeaking
        expr: nodenet:cause{level="critical", id=~"pool-leaked"}
        for: 3m
        labels: {"severity":"critical"}
        annotations:
          summary: 'Pod addresses are leaking on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetPoolLeaking
        expr: nodenet:cause{level="warning", id=~"pool-leaked"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"severity":"warning"}
        annotations:
          summary: 'Pod addresses are leaking on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetPodAddressingWrong
        expr: nodenet:cause{level="critical", id=~"pool-too-small|pool-cidr-mismatch|pod-cidr-missing|pod-address-duplicate|cni-not-ready|cidr-overlap|cni-config-changed|pod-sandbox-failing|pod-cidr-duplicate"}
        for: 3m
        labels: {"severity":"critical"}
        annotations:
          summary: 'Pod addressing is wrong on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetPodAddressingWrong
        expr: nodenet:cause{level="warning", id=~"pool-too-small|pool-cidr-mismatch|pod-cidr-missing|pod-address-duplicate|cni-not-ready|cidr-overlap|cni-config-changed|pod-sandbox-failing|pod-cidr-duplicate"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"severity":"warning"}
        annotations:
          summary: 'Pod addressing is wrong on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetDualStackBroken
        expr: nodenet:cause{level="critical", id=~"ipv6-.*|.*-family-missing|family-order-mismatch"}
        for: 3m
        labels: {"severity":"critical"}
        annotations:
          summary: 'An address family is broken on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetDualStackBroken
        expr: nodenet:cause{level="warning", id=~"ipv6-.*|.*-family-missing|family-order-mismatch"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"severity":"warning"}
        annotations:
          summary: 'An address family is broken on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetBetweenNodesFailing
        expr: nodenet:cause{level="critical", id=~"pod-route-missing|peer-.*|node-isolated|mtu-blackhole|packet-loss|route-diverted|rp-filter-drops|tunnel-.*|node-address-duplicate|pod-bridge-down"}
        for: 3m
        labels: {"severity":"critical"}
        annotations:
          summary: 'Traffic between nodes is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetBetweenNodesFailing
        expr: nodenet:cause{level="warning", id=~"pod-route-missing|peer-.*|node-isolated|mtu-blackhole|packet-loss|route-diverted|rp-filter-drops|tunnel-.*|node-address-duplicate|pod-bridge-down"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"severity":"warning"}
        annotations:
          summary: 'Traffic between nodes is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetTargetFailing
        expr: nodenet:cause{level="critical", id=~"target-failing"}
        for: 3m
        labels: {"severity":"critical"}
        annotations:
          summary: 'Target {{ $labels.target }} is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetTargetFailing
        expr: nodenet:cause{level="warning", id=~"target-failing"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"severity":"warning"}
        annotations:
          summary: 'Target {{ $labels.target }} is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetOtherFinding
        expr: nodenet:cause{level="critical", id!~"dns-.*|kube-proxy-down|service-.*|apiserver-.*|ip-forwarding-off|forward-blocked|bridge-netfilter-off|hairpin-off|conntrack-full|neighbour-table-full|proxy-captures-cluster|pod-egress-failing|host-port-failing|pool-exhausted|pool-nearly-full|pool-leaked|pool-too-small|pool-cidr-mismatch|pod-cidr-missing|pod-address-duplicate|cni-not-ready|cidr-overlap|cni-config-changed|pod-sandbox-failing|pod-cidr-duplicate|ipv6-.*|.*-family-missing|family-order-mismatch|pod-route-missing|peer-.*|node-isolated|mtu-blackhole|packet-loss|route-diverted|rp-filter-drops|tunnel-.*|node-address-duplicate|pod-bridge-down|target-failing|agent-absent|agent-stuck|verdict-unknown|pool-forecast"}
        for: 3m
        labels: {"severity":"critical"}
        annotations:
          summary: 'nodenet has a finding on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetOtherFinding
        expr: nodenet:cause{level="warning", id!~"dns-.*|kube-proxy-down|service-.*|apiserver-.*|ip-forwarding-off|forward-blocked|bridge-netfilter-off|hairpin-off|conntrack-full|neighbour-table-full|proxy-captures-cluster|pod-egress-failing|host-port-failing|pool-exhausted|pool-nearly-full|pool-leaked|pool-too-small|pool-cidr-mismatch|pod-cidr-missing|pod-address-duplicate|cni-not-ready|cidr-overlap|cni-config-changed|pod-sandbox-failing|pod-cidr-duplicate|ipv6-.*|.*-family-missing|family-order-mismatch|pod-route-missing|peer-.*|node-isolated|mtu-blackhole|packet-loss|route-diverted|rp-filter-drops|tunnel-.*|node-address-duplicate|pod-bridge-down|target-failing|agent-absent|agent-stuck|verdict-unknown|pool-forecast"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"severity":"warning"}
        annotations:
          summary: 'nodenet has a finding on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}. `nodenet cluster` gives the evidence, and `nodenet explain {{ $labels.id }}` the fix.'
          runbook_url: "docs/runbooks/{{ $labels.id }}.md"
      - alert: NodenetAgentAbsent
        expr: nodenet:cause{id="agent-absent"}
        for: 10m
        labels: {"severity":"warning"}
        annotations:
          summary: 'No agent can be scraped on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}.'
          runbook_url: "docs/alerts.md#agent-absent"
      - alert: NodenetAgentStuck
        expr: nodenet:cause{id="agent-stuck"}
        for: 5m
        labels: {"severity":"warning"}
        annotations:
          summary: 'The agent has stopped probing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}.'
          runbook_url: "docs/alerts.md#agent-stuck"
      - alert: NodenetVerdictUnknown
        expr: nodenet:cause{id="verdict-unknown"}
        for: 15m
        labels: {"severity":"warning"}
        annotations:
          summary: 'The agent can judge nothing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}.'
          runbook_url: "docs/alerts.md#verdict-unknown"
      - alert: NodenetPoolWillRunOut
        expr: nodenet:cause{id="pool-forecast"}
        for: 30m
        labels: {"severity":"warning"}
        annotations:
          summary: 'Pod addresses will run out within 4 hours on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}: {{ $labels.id }}'
          description: '{{ if $labels.node }}Node: {{ $labels.node }}{{ else }}Nodes include:{{ range printf "topk(5, group by (node) (nodenet:finding:located{id=%q, target=%q}))" $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}{{ end }}{{ end }}.'
          runbook_url: "docs/alerts.md#pool-forecast"
      - alert: NodenetScrapesLost
        expr: absent(up{job="nodenet"} == 1)
        for: 5m
        labels: {"severity":"critical"}
        annotations:
          summary: Prometheus scrapes no nodenet agent
          description: No other nodenet alert can fire. Look at the network of Prometheus's own node first.
          runbook_url: "docs/alerts.md#scrapes-lost"
