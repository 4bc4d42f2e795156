{{/*
Recording rules that turn every node's findings into one series for each incident, nodenet:cause.
Each reads those above it, so they share a group with the alerts and keep this order.
*/}}
{{- define "nodenet.causeRules" -}}
{{- $alerts := .Values.alerts -}}
{{- $job := $alerts.selector -}}
{{- $up := printf "up{%s}" $job -}}
{{- $round := printf "nodenet_last_round_timestamp_seconds{%s}" $job -}}
{{- $used := printf "nodenet_pool_used_addresses{%s}" $job -}}
{{- $capacity := printf "nodenet_pool_capacity_addresses{%s}" $job -}}
{{- $expected := $alerts.agentAbsent.expectedNodes -}}
{{- if not (or $expected .Values.agent.nodeSelector .Values.agent.affinity) -}}
{{- $expected = `kube_node_info{os_image!~"Windows.*", node!~"fargate-.*|virtual-.*"}` -}}
{{- end -}}
# Bridges a missed scrape or a restart of the agent.
- record: nodenet:finding:recent
  expr: max by (node, id, level, scope, subject) (max_over_time(nodenet_finding{ {{- $job -}} }[{{ $alerts.bridge }}]))

# Findings whose subject is another node. A missing route or entry names a peer too, but the fault is the reporter's.
- record: nodenet:finding:about_peer
  expr: |-
    nodenet:finding:recent{scope="node", id!~"pod-route-missing|tunnel-entry-wrong|target-failing"}
    and on (subject) label_replace({{ $up }}, "subject", "$1", "node", "(.+)")

# The others, and what only Prometheus can see.
- record: nodenet:finding:own
  expr: |-
    max by (node, id, level, scope, target) (
      label_replace(nodenet:finding:recent{id="target-failing"}, "target", "$1", "subject", "(.*)")
      or (nodenet:finding:recent{id!="target-failing"} unless nodenet:finding:about_peer)
    )
- record: nodenet:finding:own
  labels: {id: agent-absent, level: {{ $alerts.agentAbsent.level }}, scope: agent}
  expr: |-
    (max by (node) ({{ $up }}){{ with $expected }} or 0 * max by (node) ({{ . }}){{ end }}) == 0
    and on () max({{ $up }}) == 1
    unless on (node) label_replace(group by (subject) (nodenet:finding:about_peer), "node", "$1", "subject", "(.+)")
# By change and not by age, so that a node's wrong clock does not matter.
- record: nodenet:finding:own
  labels: {id: agent-stuck, level: {{ $alerts.agentStuck.level }}, scope: agent}
  expr: |-
    max by (node) (changes({{ $round }}[{{ $alerts.agentStuck.window }}]) == 0 and {{ $round }})
- record: nodenet:finding:own
  labels: {id: verdict-unknown, level: {{ $alerts.verdictUnknown.level }}, scope: agent}
  expr: |-
    max by (node) (nodenet_healthy{ {{- $job -}} }) == 0
    unless on (node) nodenet:finding:recent{level="critical"}
    unless on (node) nodenet:finding:own{id="agent-stuck"}
# Use must still be rising, or one jump would be extrapolated for the whole window.
- record: nodenet:finding:own
  labels: {id: pool-forecast, level: {{ $alerts.poolForecast.level }}, scope: agent}
  expr: |-
    max by (node) (
      predict_linear({{ $used }}[{{ $alerts.poolForecast.window }}], {{ $alerts.poolForecast.hours }} * 3600) >= {{ $capacity }}
      and 100 * {{ $used }} / {{ $capacity }} >= {{ $alerts.poolForecast.minUsedPercent }}
      and delta({{ $used }}[{{ $alerts.poolForecast.rising }}]) > 0
      unless on (node, cidr) nodenet_pool_may_fill{ {{- $job -}} }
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
      or nodenet:finding:nodes >= {{ $alerts.widespreadNodes }}
      or (nodenet:finding:nodes > 1) > scalar(count(group by (node) ({{ $up }}))) / 2
    )

# The value is the number of nodes. A shared cause has no node label.
- record: nodenet:cause
  expr: |-
    group by (node, id, level, target) (nodenet:finding:located unless on (id, target) nodenet:finding:shared)
    or group by (id, level, target) (nodenet:finding:located and on (id, target) nodenet:finding:shared)
      * on (id, target) group_left nodenet:finding:nodes
{{- end }}
