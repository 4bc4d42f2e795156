{{/*
Recording rules that turn every node's findings into one series for each incident, nodenet:cause.
Each reads those above it, so they share a group with the alerts and keep this order.
Every grouping and every match names the cluster's label, which changes nothing where series lack it.
*/}}
{{- define "nodenet.causeRules" -}}
{{- $alerts := .Values.alerts -}}
{{- $job := $alerts.selector -}}
{{- $cluster := include "nodenet.clusterLabel" . -}}
{{- $up := printf "up{%s}" $job -}}
{{- $round := printf "nodenet_last_round_timestamp_seconds{%s}" $job -}}
{{- $used := printf "nodenet_pool_used_addresses{%s}" $job -}}
{{- $capacity := printf "nodenet_pool_capacity_addresses{%s}" $job -}}
{{- $expected := $alerts.agentAbsent.expectedNodes -}}
{{- if not (or $expected .Values.agent.nodeSelector .Values.agent.affinity) -}}
{{- $expected = `kube_node_info{os_image!~"Windows.*", node!~"fargate-.*|virtual-.*"}` -}}
{{- end -}}
{{- include "nodenet.repeatRules" . }}

# Bridges a missed scrape, a restart of the agent, and the gaps between outages that add up.
# An alert also stays while its node is not scraped, or its finding was open between the last two scrapes.
- record: nodenet:finding:recent
  expr: |-
    max by ({{ $cluster }}, node, id, level, scope, subject) (
      max_over_time(nodenet_finding{ {{- $job -}} }[{{ $alerts.bridge }}])
      unless on ({{ $cluster }}, node, id, level, subject) nodenet:finding:folded
      or nodenet:finding:repeated
      or nodenet:finding:lately and on ({{ $cluster }}, node, id, level, subject) nodenet:finding:lasting
        unless on ({{ $cluster }}, node) {{ $up }} == 1
      or nodenet:finding:lasting
        and on ({{ $cluster }}, node, id, level, subject) idelta(nodenet_finding_open_seconds_total{ {{- $job -}} }[2m]) > 0
    )
- record: nodenet:agents:count
  expr: count by ({{ $cluster }}) (group by ({{ $cluster }}, node) ({{ $up }}))

# Findings whose subject is another node. A missing route or entry names a peer too, but the fault is the reporter's.
- record: nodenet:finding:about_peer
  expr: |-
    nodenet:finding:recent{scope="node", id!~"pod-route-missing|tunnel-entry-wrong|target-failing"}
    and on ({{ $cluster }}, subject) label_replace({{ $up }}, "subject", "$1", "node", "(.+)")

# The others, and what only Prometheus can see.
- record: nodenet:finding:own
  expr: |-
    max by ({{ $cluster }}, node, id, level, scope, target) (
      label_replace(nodenet:finding:recent{id="target-failing"}, "target", "$1", "subject", "(.*)")
      or (nodenet:finding:recent{id!="target-failing"} unless on ({{ $cluster }}, node, id, subject) nodenet:finding:about_peer)
    )
- record: nodenet:finding:own
  labels: {id: agent-absent, level: {{ $alerts.agentAbsent.level }}, scope: agent}
  expr: |-
    (max by ({{ $cluster }}, node) ({{ $up }}){{ with $expected }} or 0 * max by ({{ $cluster }}, node) ({{ . }}){{ end }}) == 0
    and on ({{ $cluster }}) max by ({{ $cluster }}) ({{ $up }}) == 1
    unless on ({{ $cluster }}, node) label_replace(group by ({{ $cluster }}, subject) (nodenet:finding:about_peer), "node", "$1", "subject", "(.+)")
# By change and not by age, so that a node's wrong clock does not matter.
- record: nodenet:finding:own
  labels: {id: agent-stuck, level: {{ $alerts.agentStuck.level }}, scope: agent}
  expr: |-
    max by ({{ $cluster }}, node) (changes({{ $round }}[{{ $alerts.agentStuck.window }}]) == 0 and {{ $round }})
- record: nodenet:finding:own
  labels: {id: verdict-unknown, level: {{ $alerts.verdictUnknown.level }}, scope: agent}
  expr: |-
    max by ({{ $cluster }}, node) (nodenet_healthy{ {{- $job -}} }) == 0
    unless on ({{ $cluster }}, node) nodenet:finding:recent{level="critical"}
    unless on ({{ $cluster }}, node) nodenet:finding:own{id="agent-stuck"}
# Use must still be rising, or one jump would be extrapolated for the whole window.
- record: nodenet:finding:own
  labels: {id: pool-forecast, level: {{ $alerts.poolForecast.level }}, scope: agent}
  expr: |-
    max by ({{ $cluster }}, node) (
      predict_linear({{ $used }}[{{ $alerts.poolForecast.window }}], {{ $alerts.poolForecast.hours }} * 3600) >= {{ $capacity }}
      and 100 * {{ $used }} / {{ $capacity }} >= {{ $alerts.poolForecast.minUsedPercent }}
      and delta({{ $used }}[{{ $alerts.poolForecast.rising }}]) > 0
      unless on ({{ $cluster }}, node, cidr) nodenet_pool_may_fill{ {{- $job -}} }
    )
    unless on ({{ $cluster }}, node) nodenet:finding:recent{id=~"pool-exhausted|pool-nearly-full|pool-leaked"}

# A complaint about a node that reports a critical fault of its own adds nothing.
- record: nodenet:subject:at_fault
  expr: |-
    group by ({{ $cluster }}, subject) (label_replace(
      nodenet:finding:own{scope="node", level="critical"} or nodenet:finding:lately{scope="node", level="critical", subject=""},
      "subject", "$1", "node", "(.+)"
    ))
- record: nodenet:finding:complaint
  expr: nodenet:finding:about_peer unless on ({{ $cluster }}, subject) nodenet:subject:at_fault

# How many complaints involve each node. Being named weighs more than naming.
- record: nodenet:complaints:weight
  expr: |-
    sum by ({{ $cluster }}, id, node) (
      nodenet:finding:complaint
      or 1.01 * label_replace(
        label_replace(nodenet:finding:complaint, "reporter", "$1", "node", "(.+)"), "node", "$1", "subject", "(.+)"
      )
    )
- record: nodenet:complaints:heaviest
  expr: |-
    nodenet:complaints:weight == on ({{ $cluster }}, id) group_left max by ({{ $cluster }}, id) (nodenet:complaints:weight)

# The one node that is part of every complaint, if there is one.
- record: nodenet:complaints:culprit
  expr: |-
    group by ({{ $cluster }}, id, node) (
      nodenet:complaints:heaviest >= on ({{ $cluster }}, id) group_left count by ({{ $cluster }}, id) (nodenet:finding:complaint)
      and on ({{ $cluster }}, id) count by ({{ $cluster }}, id) (nodenet:complaints:heaviest) == 1
    )

# Each finding, on the node at fault where that is known, else on the node that reports it.
- record: nodenet:finding:located
  expr: |-
    group by ({{ $cluster }}, node, id, level, scope, target) (
      nodenet:finding:own
      or (nodenet:finding:complaint unless on ({{ $cluster }}, id) nodenet:complaints:culprit)
      or group by ({{ $cluster }}, id, level, scope) (nodenet:finding:complaint) * on ({{ $cluster }}, id) group_left (node) nodenet:complaints:culprit
    )
- record: nodenet:finding:nodes
  expr: count by ({{ $cluster }}, id, target) (group by ({{ $cluster }}, node, id, target) (nodenet:finding:located))

# Findings that are one incident however many nodes report them.
- record: nodenet:finding:shared
  expr: |-
    group by ({{ $cluster }}, id, target) (
      nodenet:finding:located{scope="cluster"}
      or (nodenet:finding:complaint unless on ({{ $cluster }}, id) nodenet:complaints:culprit)
      or nodenet:finding:nodes >= {{ $alerts.widespreadNodes }}
      or (nodenet:finding:nodes > 1) > on ({{ $cluster }}) group_left nodenet:agents:count / 2
    )

# The value is the number of nodes. A shared cause has no node label.
- record: nodenet:cause
  expr: |-
    group by ({{ $cluster }}, node, id, level, target) (nodenet:finding:located unless on ({{ $cluster }}, id, target) nodenet:finding:shared)
    or group by ({{ $cluster }}, id, level, target) (nodenet:finding:located and on ({{ $cluster }}, id, target) nodenet:finding:shared)
      * on ({{ $cluster }}, id, target) group_left nodenet:finding:nodes
{{- end }}
