# Made from the chart by monitoring/render-rules. Do not edit.
groups:
  - name: nodenet
    rules:
      # Open now or just before. A counter that is new or has moved shows what fell between two scrapes.
      - record: nodenet:finding:lately
        expr: |-
          group by (cluster, node, level, scope, subject, id) (
            last_over_time(nodenet_finding{job="nodenet"}[120s])
            or last_over_time(nodenet_finding_open_seconds_total{job="nodenet"}[120s])
              unless last_over_time(nodenet_finding_open_seconds_total{job="nodenet"}[120s]) == last_over_time(nodenet_finding_open_seconds_total{job="nodenet"}[10m] offset 120s)
          )
      # Has lasted long enough for its alert: it was there at every evaluation of that time.
      - record: nodenet:finding:lasting
        labels: {level: critical}
        expr: |-
          group by (cluster, node, level, scope, subject, id) (
            nodenet:finding:recent{level="critical"} and nodenet:finding:recent{level="critical"} offset 3m
            unless count_over_time(nodenet:finding:recent{level="critical"}[3m]) < on (cluster) group_left count_over_time(nodenet:agents:count[3m])
          )
      - record: nodenet:finding:lasting
        labels: {level: warning}
        expr: |-
          group by (cluster, node, level, scope, subject, id) (
            nodenet:finding:recent{level="warning"} and nodenet:finding:recent{level="warning"} offset 15m
            unless count_over_time(nodenet:finding:recent{level="warning"}[15m]) < on (cluster) group_left count_over_time(nodenet:agents:count[15m])
          )
      # Has just closed, and no other finding has taken over. The value is the time.
      - record: nodenet:finding:paused
        expr: |-
          time() * nodenet:finding:lately
          and on (cluster, node) up{job="nodenet"} == 1
          unless on (cluster, node, level, scope, subject, id) (nodenet_finding{job="nodenet"} and last_over_time(nodenet_finding{job="nodenet"}[1m]))
          unless on (cluster, node, level, scope, subject) (
            nodenet_finding{job="nodenet"} and last_over_time(nodenet_finding{job="nodenet"}[1m]) unless on (cluster, node, level, scope, subject, id) nodenet:finding:lasting
          )
      # The same, for an outage that had fired no alert by the previous evaluation.
      - record: nodenet:finding:spell
        expr: nodenet:finding:paused unless on (cluster, node, level, scope, subject, id) last_over_time(nodenet:finding:lasting[120s] offset 1s)
      # How long such findings were open. Without a counter, each scrape stands for the time until the next.
      - record: nodenet:finding:open_seconds
        expr: |-
          (
            sum by (cluster, node, level, scope, subject, id) (increase(nodenet_finding_open_seconds_total{job="nodenet"}[30m])) > 0
            or sum by (cluster, node, level, scope, subject, id) (max without (family) (count_over_time(nodenet_finding{job="nodenet"}[30m])))
              * on (cluster, node) group_left () (120 / sum by (cluster, node) (count_over_time(up{job="nodenet"}[120s] offset 1s)))
          )
          and on (cluster, node, level, scope, subject, id) last_over_time(nodenet:finding:spell[10m])
      # Places where a spell has followed an earlier one, and they add up.
      - record: nodenet:place:repeating
        expr: |-
          (
            sum by (cluster, node, level, scope, subject) (nodenet:finding:open_seconds{level="critical"}) > 120
            or sum by (cluster, node, level, scope, subject) (nodenet:finding:open_seconds{level="warning"}) > 600
          )
          and on (cluster, node, level, scope, subject) (nodenet:finding:lately and on (cluster, node, level, scope, subject, id) nodenet:finding:open_seconds)
          and on (cluster, node, level, scope, subject) min_over_time(nodenet:finding:spell[10m]) <= time() - 120
      # What is held stays so while outages go on. So is an alert whose finding has come back,
      # or that fires only after its spell, through the bridge.
      - record: nodenet:finding:held
        expr: |-
          group by (cluster, node, level, scope, subject, id) (
            nodenet:finding:repeated and on (cluster, node, level, scope, subject, id) min_over_time(nodenet:finding:paused[10m])
            or nodenet:finding:repeated and on (cluster, node, level, scope, subject) nodenet:finding:folded
            or nodenet:finding:lasting and on (cluster, node, level, scope, subject, id) nodenet:finding:lately and on (cluster, node, level, scope, subject, id) min_over_time(nodenet:finding:paused[10m]) <= time() - 120
            or nodenet:finding:lasting and on (cluster, node, level, scope, subject, id) last_over_time(nodenet:finding:spell[10m]) and on (cluster, node, level, scope, subject, id) last_over_time(nodenet_finding{job="nodenet"}[1m])
          )
      # A place that holds nothing yet takes the id that other nodes hold, or else the one that was open longest.
      # Complaints about a node that knows its fault are not held, or they would outlast its alert.
      - record: nodenet:finding:repeated
        expr: |-
          group by (cluster, node, level, scope, subject, id) (
            nodenet:finding:held
            or topk by (cluster, node, level, scope, subject) (1,
              (0 * nodenet:finding:open_seconds and on (cluster, node, level, scope, subject) nodenet:place:repeating unless on (cluster, node, level, scope, subject) nodenet:finding:held)
              + on (cluster, id) group_left sum by (cluster, id) (1e9 * nodenet:finding:held or nodenet:finding:open_seconds)
            )
          )
          unless on (cluster, subject) last_over_time(nodenet:subject:at_fault[10m])
      # Other ids' spells in that place, also if they have become steady since.
      - record: nodenet:finding:folded
        expr: |-
          group by (cluster, node, level, scope, subject, id) (last_over_time(nodenet:finding:spell[10m]) or nodenet:finding:folded and on (cluster, node, level, scope, subject, id) nodenet:finding:lately)
          and on (cluster, node, level, scope, subject) nodenet:finding:repeated
          unless on (cluster, node, level, scope, subject, id) (nodenet:finding:repeated or nodenet:finding:lasting)
      # Bridges a missed scrape, a restart of the agent, and the gaps between outages that add up.
      # An alert also stays while its node is not scraped, or its finding was open between the last two scrapes.
      - record: nodenet:finding:recent
        expr: |-
          max by (cluster, node, id, level, scope, subject) (
            max_over_time(nodenet_finding{job="nodenet"}[1m])
            unless on (cluster, node, id, level, subject) nodenet:finding:folded
            or nodenet:finding:repeated
            or nodenet:finding:lately and on (cluster, node, id, level, subject) nodenet:finding:lasting
              unless on (cluster, node) up{job="nodenet"} == 1
            or nodenet:finding:lasting
              and on (cluster, node, id, level, subject) idelta(nodenet_finding_open_seconds_total{job="nodenet"}[2m]) > 0
          )
      - record: nodenet:agents:count
        expr: count by (cluster) (group by (cluster, node) (up{job="nodenet"}))
      # Findings whose subject is another node. A missing route or entry names a peer too, but the fault is the reporter's.
      - record: nodenet:finding:about_peer
        expr: |-
          nodenet:finding:recent{scope="node", id!~"pod-route-missing|tunnel-entry-wrong|target-failing"}
          and on (cluster, subject) label_replace(up{job="nodenet"}, "subject", "$1", "node", "(.+)")
      # The others, and what only Prometheus can see.
      - record: nodenet:finding:own
        expr: |-
          max by (cluster, node, id, level, scope, target) (
            label_replace(nodenet:finding:recent{id="target-failing"}, "target", "$1", "subject", "(.*)")
            or (nodenet:finding:recent{id!="target-failing"} unless on (cluster, node, id, subject) nodenet:finding:about_peer)
          )
      - record: nodenet:finding:own
        labels: {id: agent-absent, level: warning, scope: agent}
        expr: |-
          (max by (cluster, node) (up{job="nodenet"}) or 0 * max by (cluster, node) (kube_node_info{os_image!~"Windows.*", node!~"fargate-.*|virtual-.*"})) == 0
          and on (cluster) max by (cluster) (up{job="nodenet"}) == 1
          unless on (cluster, node) label_replace(group by (cluster, subject) (nodenet:finding:about_peer), "node", "$1", "subject", "(.+)")
      # By change and not by age, so that a node's wrong clock does not matter.
      - record: nodenet:finding:own
        labels: {id: agent-stuck, level: warning, scope: agent}
        expr: |-
          max by (cluster, node) (changes(nodenet_last_round_timestamp_seconds{job="nodenet"}[3m]) == 0 and nodenet_last_round_timestamp_seconds{job="nodenet"})
      - record: nodenet:finding:own
        labels: {id: verdict-unknown, level: warning, scope: agent}
        expr: |-
          max by (cluster, node) (nodenet_healthy{job="nodenet"}) == 0
          unless on (cluster, node) nodenet:finding:recent{level="critical"}
          unless on (cluster, node) nodenet:finding:own{id="agent-stuck"}
      # Use must still be rising, or one jump would be extrapolated for the whole window.
      - record: nodenet:finding:own
        labels: {id: pool-forecast, level: warning, scope: agent}
        expr: |-
          max by (cluster, node) (
            predict_linear(nodenet_pool_used_addresses{job="nodenet"}[1h], 4 * 3600) >= nodenet_pool_capacity_addresses{job="nodenet"}
            and 100 * nodenet_pool_used_addresses{job="nodenet"} / nodenet_pool_capacity_addresses{job="nodenet"} >= 50
            and delta(nodenet_pool_used_addresses{job="nodenet"}[15m]) > 0
            unless on (cluster, node, cidr) nodenet_pool_may_fill{job="nodenet"}
          )
          unless on (cluster, node) nodenet:finding:recent{id=~"pool-exhausted|pool-nearly-full|pool-leaked"}
      # A complaint about a node that reports a critical fault of its own adds nothing.
      - record: nodenet:subject:at_fault
        expr: |-
          group by (cluster, subject) (label_replace(
            nodenet:finding:own{scope="node", level="critical"} or nodenet:finding:lately{scope="node", level="critical", subject=""},
            "subject", "$1", "node", "(.+)"
          ))
      - record: nodenet:finding:complaint
        expr: nodenet:finding:about_peer unless on (cluster, subject) nodenet:subject:at_fault
      # How many complaints involve each node. Being named weighs more than naming.
      - record: nodenet:complaints:weight
        expr: |-
          sum by (cluster, id, node) (
            nodenet:finding:complaint
            or 1.01 * label_replace(
              label_replace(nodenet:finding:complaint, "reporter", "$1", "node", "(.+)"), "node", "$1", "subject", "(.+)"
            )
          )
      - record: nodenet:complaints:heaviest
        expr: |-
          nodenet:complaints:weight == on (cluster, id) group_left max by (cluster, id) (nodenet:complaints:weight)
      # The one node that is part of every complaint, if there is one.
      - record: nodenet:complaints:culprit
        expr: |-
          group by (cluster, id, node) (
            nodenet:complaints:heaviest >= on (cluster, id) group_left count by (cluster, id) (nodenet:finding:complaint)
            and on (cluster, id) count by (cluster, id) (nodenet:complaints:heaviest) == 1
          )
      # Each finding, on the node at fault where that is known, else on the node that reports it.
      - record: nodenet:finding:located
        expr: |-
          group by (cluster, node, id, level, scope, target) (
            nodenet:finding:own
            or (nodenet:finding:complaint unless on (cluster, id) nodenet:complaints:culprit)
            or group by (cluster, id, level, scope) (nodenet:finding:complaint) * on (cluster, id) group_left (node) nodenet:complaints:culprit
          )
      - record: nodenet:finding:nodes
        expr: count by (cluster, id, target) (group by (cluster, node, id, target) (nodenet:finding:located))
      # Findings that are one incident however many nodes report them.
      - record: nodenet:finding:shared
        expr: |-
          group by (cluster, id, target) (
            nodenet:finding:located{scope="cluster"}
            or (nodenet:finding:complaint unless on (cluster, id) nodenet:complaints:culprit)
            or nodenet:finding:nodes >= 3
            or (nodenet:finding:nodes > 1) > on (cluster) group_left nodenet:agents:count / 2
          )
      # The value is the number of nodes. A shared cause has no node label.
      - record: nodenet:cause
        expr: |-
          group by (cluster, node, id, level, target) (nodenet:finding:located unless on (cluster, id, target) nodenet:finding:shared)
          or group by (cluster, id, level, target) (nodenet:finding:located and on (cluster, id, target) nodenet:finding:shared)
            * on (cluster, id, target) group_left nodenet:finding:nodes
      - alert: NodenetDnsFailing
        expr: nodenet:cause{level="critical", id=~"dns-aaaa-failing|dns-domain-mismatch|dns-forward-loop|dns-host-unreachable|dns-lossy|dns-nameserver-wrong|dns-no-endpoints|dns-no-local-endpoint|dns-node-cache-cut-off|dns-node-cache-down|dns-overloaded|dns-port-blocked|dns-records-stale|dns-replica-failing|dns-search-failing|dns-search-hijacked|dns-service-missing|dns-upstream-failing|dns-upstream-slow|dns-wrong-answer"}
        for: 3m
        labels: {"namespace":"nodenet","severity":"critical"}
        annotations:
          summary: 'Cluster DNS is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "dns-aaaa-failing" }} AAAA queries fail while A queries work. Lookups of outside names take seconds or fail. First step: `kubectl -n kube-system logs -l k8s-app=kube-dns --tail=20`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-domain-mismatch" }} Pods search another domain than cluster DNS serves. Pods there cannot resolve short Service names. First step: `kubectl -n kube-system get configmap coredns -o yaml`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-forward-loop" }} The node's resolv.conf makes cluster DNS forward to itself. Outside names fail, and all lookups once the DNS pods exit. First step: `kubectl -n kube-system logs -l k8s-app=kube-dns --tail=5`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-host-unreachable" }} The node itself cannot reach cluster DNS, though its pods can. Host-network pods there that use cluster DNS fail some or all lookups. First step: `kubectl get networkpolicies -A`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-lossy" }} A lasting share of DNS queries is lost or slow. Pods there wait seconds for some lookups. First step: `kubectl -n kube-system get pods -l k8s-app=kube-dns -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-nameserver-wrong" }} The kubelet gives pods a nameserver that does not know the cluster. Pods there cannot find Services by name. First step: `kubectl get --raw /api/v1/nodes/{{ $node }}/proxy/configz`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-no-endpoints" }} The DNS Service has no ready pod. No pod can resolve any name. First step: `kubectl -n kube-system get pods -l k8s-app=kube-dns`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-no-local-endpoint" }} The DNS Service keeps queries on the node, which has no ready replica. Pods there resolve nothing. First step: `kubectl get pods -A -o wide --field-selector spec.nodeName={{ $node }}`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-node-cache-cut-off" }} The node's DNS cache gets nothing from cluster DNS. Pods there cannot resolve names. First step, on {{ $node }}: `ss -lnup 'sport = :53'`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-node-cache-down" }} The node's DNS cache is silent. Pods there resolve nothing. First step, on {{ $node }}: `ss -lnup 'sport = :53'`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-overloaded" }} DNS servers are overloaded. Lookups time out. First step: `kubectl -n kube-system describe pods -l k8s-app=kube-dns`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-port-blocked" }} Port 53 is filtered on the way to the DNS pods. Pods there cannot resolve names. First step: `kubectl get networkpolicies -A`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-records-stale" }} A DNS replica has stopped learning of new Services. Pods cannot find new Services in a share of lookups. First step: `kubectl -n kube-system logs -l k8s-app=kube-dns`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-replica-failing" }} A ready DNS replica does not answer. Lookups fail in every pod. First step: `kubectl -n kube-system get pods -l k8s-app=kube-dns -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-search-failing" }} A search domain of the node gives errors for names that do not exist. Outside names are slow or fail in pods there. First step, on {{ $node }}: `cat /etc/resolv.conf`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-search-hijacked" }} A search domain of the node answers for every name. Pods there may connect to the wrong server for outside names. First step, on {{ $node }}: `cat /etc/resolv.conf`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-service-missing" }} The cluster has no DNS Service. No pod can resolve any name. First step: `kubectl -n kube-system get services`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-upstream-failing" }} Cluster DNS gets no answer from its upstream resolvers. Pods cannot resolve names outside the cluster. First step: `kubectl -n kube-system logs -l k8s-app=kube-dns`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-upstream-slow" }} Cluster DNS waits long for its upstream resolvers. Pods wait for every outside name that is not cached. First step: `kubectl -n kube-system get configmap coredns -o yaml`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-wrong-answer" }} Cluster DNS gives wrong answers for the cluster's own names. Pods cannot find Services by name. First step: `kubectl -n kube-system logs -l k8s-app=kube-dns`. Evidence: `nodenet cluster -n nodenet`.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetDnsFailing
        expr: nodenet:cause{level="warning", id=~"dns-aaaa-failing|dns-domain-mismatch|dns-forward-loop|dns-host-unreachable|dns-lossy|dns-nameserver-wrong|dns-no-endpoints|dns-no-local-endpoint|dns-node-cache-cut-off|dns-node-cache-down|dns-overloaded|dns-port-blocked|dns-records-stale|dns-replica-failing|dns-search-failing|dns-search-hijacked|dns-service-missing|dns-upstream-failing|dns-upstream-slow|dns-wrong-answer"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"namespace":"nodenet","severity":"warning"}
        annotations:
          summary: 'Cluster DNS is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "dns-aaaa-failing" }} AAAA queries fail while A queries work. Lookups of outside names are slow, or fail in some pods. First step: `kubectl -n kube-system logs -l k8s-app=kube-dns --tail=20`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-domain-mismatch" }} Pods search another domain than cluster DNS serves. Pods there cannot resolve short Service names. First step: `kubectl -n kube-system get configmap coredns -o yaml`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-forward-loop" }} The node's resolv.conf makes cluster DNS forward to itself. Outside names fail, and all lookups once the DNS pods exit. First step: `kubectl -n kube-system logs -l k8s-app=kube-dns --tail=5`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-host-unreachable" }} The node itself cannot reach cluster DNS, though its pods can. Host-network pods there that use cluster DNS fail some or all lookups. First step: `kubectl get networkpolicies -A`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-lossy" }} A lasting share of DNS queries is lost or slow. Pods there wait seconds for some lookups. First step: `kubectl -n kube-system get pods -l k8s-app=kube-dns -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-nameserver-wrong" }} The kubelet gives pods a nameserver that does not know the cluster. Lookups there work only through another nameserver. First step: `kubectl get --raw /api/v1/nodes/{{ $node }}/proxy/configz`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-no-endpoints" }} The DNS Service has no ready pod. No pod can resolve any name. First step: `kubectl -n kube-system get pods -l k8s-app=kube-dns`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-no-local-endpoint" }} The DNS Service keeps queries on the node, which has no ready replica. Pods there resolve nothing. First step: `kubectl get pods -A -o wide --field-selector spec.nodeName={{ $node }}`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-node-cache-cut-off" }} The node's DNS cache gets nothing from cluster DNS. Pods there resolve only the cluster names that the cache remembers. First step, on {{ $node }}: `ss -lnup 'sport = :53'`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-node-cache-down" }} The node's DNS cache is silent. Lookups there work only through another nameserver. First step, on {{ $node }}: `ss -lnup 'sport = :53'`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-overloaded" }} DNS servers are overloaded. Lookups are slow. First step: `kubectl -n kube-system describe pods -l k8s-app=kube-dns`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-port-blocked" }} Port 53 is filtered on the way to the DNS pods. Large answers, which need TCP, do not reach pods there. First step: `kubectl get networkpolicies -A`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-records-stale" }} A DNS replica has stopped learning of new Services. Pods cannot find new Services in a share of lookups. First step: `kubectl -n kube-system logs -l k8s-app=kube-dns`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-replica-failing" }} A ready DNS replica does not answer. A share of every pod's lookups fails or takes seconds. First step: `kubectl -n kube-system get pods -l k8s-app=kube-dns -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-search-failing" }} A search domain of the node gives errors for names that do not exist. Outside names are slow or fail in pods there. First step, on {{ $node }}: `cat /etc/resolv.conf`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-search-hijacked" }} A search domain of the node answers for every name. Pods there may connect to the wrong server for outside names. First step, on {{ $node }}: `cat /etc/resolv.conf`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-service-missing" }} The cluster has no DNS Service. No pod can resolve any name. First step: `kubectl -n kube-system get services`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-upstream-failing" }} Cluster DNS gets no answer from its upstream resolvers. A share of the lookups of outside names fail. First step: `kubectl -n kube-system logs -l k8s-app=kube-dns`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-upstream-slow" }} Cluster DNS waits long for its upstream resolvers. Pods wait for every outside name that is not cached. First step: `kubectl -n kube-system get configmap coredns -o yaml`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "dns-wrong-answer" }} Cluster DNS gives wrong answers for the cluster's own names. Lookups work only through another nameserver. First step: `kubectl -n kube-system logs -l k8s-app=kube-dns`. Evidence: `nodenet cluster -n nodenet`.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetServiceNetworkFailing
        expr: nodenet:cause{level="critical", id=~"apiserver-balancer-down|apiserver-cert-invalid|apiserver-endpoint-stale|apiserver-not-ready|apiserver-unreachable|bridge-netfilter-off|conntrack-full|conntrack-stale|forward-blocked|hairpin-off|host-port-failing|ip-forwarding-off|kube-proxy-down|neighbour-table-full|pod-egress-failing|proxy-captures-cluster|service-route-missing|service-rules-stale|source-ports-exhausted"}
        for: 3m
        labels: {"namespace":"nodenet","severity":"critical"}
        annotations:
          summary: 'The service network is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "apiserver-balancer-down" }} The address in front of the API servers is dead. Kubelets and Service proxies that use it are cut off from the API. First step: `kubectl get nodes`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "apiserver-cert-invalid" }} Pods cannot verify the API server's certificate. Every in-cluster client fails at its next connection. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "apiserver-endpoint-stale" }} The kubernetes Service lists an address where no API server is. A share of pods' new connections to the API fails. First step: `kubectl -n default get endpointslices -l kubernetes.io/service-name=kubernetes`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "apiserver-not-ready" }} An API server says that it is not ready. Pods cannot use the Kubernetes API. First step: `kubectl get --raw "/readyz?verbose"`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "apiserver-unreachable" }} An API server does not answer at its own address. Pods cannot use the Kubernetes API. First step: `kubectl get --raw /livez`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "bridge-netfilter-off" }} The pods' bridge skips netfilter. Pods there fail whenever a Service picks a backend on their own node. First step, on {{ $node }}: `sysctl net.bridge.bridge-nf-call-iptables`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "conntrack-full" }} The connection tracking table is full, or nearly. New connections on the node are dropped at random. First step, on {{ $node }}: `sysctl net.netfilter.nf_conntrack_count net.netfilter.nf_conntrack_max`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "conntrack-stale" }} Old connection entries send UDP traffic to a pod that has gone. Clients there that keep one UDP socket get no answer. First step, on {{ $node }}: `conntrack -L -p udp`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "forward-blocked" }} A firewall or policy drops pods' packets. Pods there cannot reach what their node can. First step, on {{ $node }}: `iptables -S FORWARD`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "hairpin-off" }} Hairpin mode is off. A pod there hangs when it calls its own Service. First step, on {{ $node }}: `bridge -details link show`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "host-port-failing" }} A host port does not lead to its pod. Clients of that port on the node cannot connect. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "ip-forwarding-off" }} IP forwarding is off. Pods there cannot leave the node or be reached. First step, on {{ $node }}: `sysctl net.ipv4.ip_forward net.ipv6.conf.all.forwarding`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "kube-proxy-down" }} kube-proxy is not running. Pods there cannot reach Services. First step: `kubectl -n kube-system get pods -l k8s-app=kube-proxy -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "neighbour-table-full" }} The ARP or IPv6 neighbour table is full, or nearly. Packets to new pods and nodes are dropped. First step, on {{ $node }}: `ip -statistics ntable show`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "pod-egress-failing" }} Pods' traffic does not get out of the cluster. Pods there reach nothing outside. First step, on {{ $node }}: `iptables -t nat -S POSTROUTING`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "proxy-captures-cluster" }} NO_PROXY lacks the API server's address in some pods. Those pods cannot use the Kubernetes API. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "service-route-missing" }} The node has no route for the Service range. Host-network pods there reach no Service. First step, on {{ $node }}: `ip route`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "service-rules-stale" }} The node's Service rules are out of date. Pods there cannot reach Services. First step: `kubectl -n kube-system get pods -l k8s-app=kube-proxy -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "source-ports-exhausted" }} Masquerading has no source port left for one destination. Pods' new connections to that destination are dropped. First step, on {{ $node }}: `conntrack --stats`. Evidence: `nodenet cluster -n nodenet`.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetServiceNetworkFailing
        expr: nodenet:cause{level="warning", id=~"apiserver-balancer-down|apiserver-cert-invalid|apiserver-endpoint-stale|apiserver-not-ready|apiserver-unreachable|bridge-netfilter-off|conntrack-full|conntrack-stale|forward-blocked|hairpin-off|host-port-failing|ip-forwarding-off|kube-proxy-down|neighbour-table-full|pod-egress-failing|proxy-captures-cluster|service-route-missing|service-rules-stale|source-ports-exhausted"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"namespace":"nodenet","severity":"warning"}
        annotations:
          summary: 'The service network is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "apiserver-balancer-down" }} The address in front of the API servers is dead. The address that the agent was given for the API has never worked. First step: `kubectl get nodes`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "apiserver-cert-invalid" }} Pods cannot verify the API server's certificate. Every in-cluster client fails at its next connection. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "apiserver-endpoint-stale" }} The kubernetes Service lists an address where no API server is. A share of pods' new connections to the API fails. First step: `kubectl -n default get endpointslices -l kubernetes.io/service-name=kubernetes`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "apiserver-not-ready" }} An API server says that it is not ready. A share of API requests may fail. First step: `kubectl get --raw "/readyz?verbose"`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "apiserver-unreachable" }} An API server does not answer at its own address. A share of API requests fails. First step: `kubectl get --raw /livez`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "bridge-netfilter-off" }} The pods' bridge skips netfilter. Pods there fail whenever a Service picks a backend on their own node. First step, on {{ $node }}: `sysctl net.bridge.bridge-nf-call-iptables`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "conntrack-full" }} The connection tracking table is full, or nearly. Nothing fails yet; new connections will be dropped when it fills. First step, on {{ $node }}: `sysctl net.netfilter.nf_conntrack_count net.netfilter.nf_conntrack_max`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "conntrack-stale" }} Old connection entries send UDP traffic to a pod that has gone. Clients there that keep one UDP socket get no answer. First step, on {{ $node }}: `conntrack -L -p udp`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "forward-blocked" }} A firewall or policy drops pods' packets. Pods there cannot reach what their node can. First step, on {{ $node }}: `iptables -S FORWARD`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "hairpin-off" }} Hairpin mode is off. A pod there hangs when it calls its own Service. First step, on {{ $node }}: `bridge -details link show`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "host-port-failing" }} A host port does not lead to its pod. Clients of that port on the node cannot connect. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "ip-forwarding-off" }} IP forwarding is off. Pods there may be unable to leave the node. First step, on {{ $node }}: `sysctl net.ipv4.ip_forward net.ipv6.conf.all.forwarding`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "kube-proxy-down" }} kube-proxy is not running. Pods there miss new Services and changed backends. First step: `kubectl -n kube-system get pods -l k8s-app=kube-proxy -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "neighbour-table-full" }} The ARP or IPv6 neighbour table is full, or nearly. Nothing fails yet; packets to new pods will be dropped when it fills. First step, on {{ $node }}: `ip -statistics ntable show`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "pod-egress-failing" }} Pods' traffic does not get out of the cluster. Pods there may reach nothing outside. First step, on {{ $node }}: `iptables -t nat -S POSTROUTING`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "proxy-captures-cluster" }} NO_PROXY lacks the API server's address in some pods. Those pods cannot use the Kubernetes API. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "service-route-missing" }} The node has no route for the Service range. Host-network pods there reach no Service. First step, on {{ $node }}: `ip route`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "service-rules-stale" }} The node's Service rules are out of date. Pods there miss new Services and changed backends. First step: `kubectl -n kube-system get pods -l k8s-app=kube-proxy -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "source-ports-exhausted" }} Masquerading has no source port left for one destination. Pods' new connections to that destination are dropped. First step, on {{ $node }}: `conntrack --stats`. Evidence: `nodenet cluster -n nodenet`.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetPoolExhausted
        expr: nodenet:cause{level="critical", id=~"pool-exhausted"}
        for: 3m
        labels: {"namespace":"nodenet","severity":"critical"}
        annotations:
          summary: 'No pod address is left on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "pool-exhausted" }} No pod address is left. New pods cannot start there; running ones are unharmed. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetPoolExhausted
        expr: nodenet:cause{level="warning", id=~"pool-exhausted"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"namespace":"nodenet","severity":"warning"}
        annotations:
          summary: 'No pod address is left on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "pool-exhausted" }} No pod address is left. New pods cannot start there; running ones are unharmed. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetPoolNearlyFull
        expr: nodenet:cause{level="critical", id=~"pool-nearly-full"}
        for: 3m
        labels: {"namespace":"nodenet","severity":"critical"}
        annotations:
          summary: 'Few pod addresses are left on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "pool-nearly-full" }} Most pod addresses are in use. Nothing fails yet; new pods will not start when they run out. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetPoolNearlyFull
        expr: nodenet:cause{level="warning", id=~"pool-nearly-full"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"namespace":"nodenet","severity":"warning"}
        annotations:
          summary: 'Few pod addresses are left on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "pool-nearly-full" }} Most pod addresses are in use. Nothing fails yet; new pods will not start when they run out. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetPoolLeaking
        expr: nodenet:cause{level="critical", id=~"pool-leaked"}
        for: 3m
        labels: {"namespace":"nodenet","severity":"critical"}
        annotations:
          summary: 'Pod addresses are leaking on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "pool-leaked" }} Addresses are held for pods that no longer exist. Fewer pods can start there. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetPoolLeaking
        expr: nodenet:cause{level="warning", id=~"pool-leaked"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"namespace":"nodenet","severity":"warning"}
        annotations:
          summary: 'Pod addresses are leaking on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "pool-leaked" }} Addresses are held for pods that no longer exist. Fewer pods can start there. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetPodAddressingWrong
        expr: nodenet:cause{level="critical", id=~"cidr-overlap|cni-config-changed|cni-not-ready|pod-address-duplicate|pod-cidr-duplicate|pod-cidr-missing|pod-sandbox-failing|pool-cidr-mismatch|pool-too-small"}
        for: 3m
        labels: {"namespace":"nodenet","severity":"critical"}
        annotations:
          summary: 'Pod addressing is wrong on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "cidr-overlap" }} The pod or Service range overlaps a network of the host. Pods there cannot reach the machines in the overlap. First step, on {{ $node }}: `ip route`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "cni-config-changed" }} The CNI config has changed under the running pods. The next pod there may get no working network. First step, on {{ $node }}: `ls -lc /etc/cni/net.d`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "cni-not-ready" }} The CNI plugin has no valid config, or keeps failing. New pods cannot start there; running ones are unharmed. First step: `kubectl describe node {{ $node }}`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "pod-address-duplicate" }} Pods' addresses are given out twice, or may be. Pods that share an address lose traffic at random. First step: `kubectl get pods -A -o wide --field-selector spec.nodeName={{ $node }}`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "pod-cidr-duplicate" }} Two Nodes have overlapping pod CIDRs. The pods of one of them are out of reach. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "pod-cidr-missing" }} The Node has no pod CIDR. No pod there gets an address. First step: `kubectl describe node {{ $node }}`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "pod-sandbox-failing" }} The network of one pod cannot be set up. That pod cannot start. First step: `kubectl get events -A --field-selector reason=FailedCreatePodSandBox`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "pool-cidr-mismatch" }} The node's pod network disagrees with its pod CIDR. Pods there cannot be reached, or cannot start. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "pool-too-small" }} The node accepts more pods than it has addresses. Nothing fails yet; the scheduler may send pods that cannot start. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetPodAddressingWrong
        expr: nodenet:cause{level="warning", id=~"cidr-overlap|cni-config-changed|cni-not-ready|pod-address-duplicate|pod-cidr-duplicate|pod-cidr-missing|pod-sandbox-failing|pool-cidr-mismatch|pool-too-small"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"namespace":"nodenet","severity":"warning"}
        annotations:
          summary: 'Pod addressing is wrong on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "cidr-overlap" }} The pod or Service range overlaps a network of the host. Pods there cannot reach the machines in the overlap. First step, on {{ $node }}: `ip route`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "cni-config-changed" }} The CNI config has changed under the running pods. The next pod there may get no working network. First step, on {{ $node }}: `ls -lc /etc/cni/net.d`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "cni-not-ready" }} The CNI plugin has no valid config, or keeps failing. New pods cannot start there; running ones are unharmed. First step: `kubectl describe node {{ $node }}`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "pod-address-duplicate" }} Pods' addresses are given out twice, or may be. Nothing fails yet; a new pod may get a running pod's address. First step: `kubectl get pods -A -o wide --field-selector spec.nodeName={{ $node }}`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "pod-cidr-duplicate" }} Two Nodes have overlapping pod CIDRs. Their pods may get the same addresses. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "pod-cidr-missing" }} The Node has no pod CIDR. No pod there gets an address. First step: `kubectl describe node {{ $node }}`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "pod-sandbox-failing" }} The network of one pod cannot be set up. That pod cannot start. First step: `kubectl get events -A --field-selector reason=FailedCreatePodSandBox`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "pool-cidr-mismatch" }} The node's pod network disagrees with its pod CIDR. Some pods there may be out of reach. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "pool-too-small" }} The node accepts more pods than it has addresses. Nothing fails yet; the scheduler may send pods that cannot start. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetDualStackBroken
        expr: nodenet:cause{level="critical", id=~"family-order-mismatch|ipv6-address-duplicate|ipv6-default-route-lost|ipv6-disabled|node-address-family-missing|pod-address-family-missing|pod-cidr-family-missing"}
        for: 3m
        labels: {"namespace":"nodenet","severity":"critical"}
        annotations:
          summary: 'An address family is broken on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "family-order-mismatch" }} The node, its pods and the Services disagree on the first address family. Workloads that advertise their pod IP may give the wrong family. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "ipv6-address-duplicate" }} Another machine has one of the node's IPv6 addresses. IPv6 fails for the node or its pods. First step, on {{ $node }}: `ip -6 address show dadfailed`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "ipv6-default-route-lost" }} The node has lost its IPv6 default route. The node and its pods cannot reach other networks over IPv6. First step, on {{ $node }}: `ip -6 route show default`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "ipv6-disabled" }} IPv6 is disabled on the node. Pods there have no IPv6, and new ones fail to start. First step, on {{ $node }}: `sysctl -a --pattern disable_ipv6`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "node-address-family-missing" }} The Node has an address in only one of its two families. Services of the other family leave out its host-network pods. First step: `kubectl describe node {{ $node }}`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "pod-address-family-missing" }} Pods get addresses in only one of the node's families. Pods there cannot use or serve Services of the other family. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "pod-cidr-family-missing" }} The Node has a pod CIDR in only one of the cluster's families. Pods there cannot use or serve Services of the other family. First step: `kubectl describe node {{ $node }}`. Evidence: `nodenet cluster -n nodenet`.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetDualStackBroken
        expr: nodenet:cause{level="warning", id=~"family-order-mismatch|ipv6-address-duplicate|ipv6-default-route-lost|ipv6-disabled|node-address-family-missing|pod-address-family-missing|pod-cidr-family-missing"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"namespace":"nodenet","severity":"warning"}
        annotations:
          summary: 'An address family is broken on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "family-order-mismatch" }} The node, its pods and the Services disagree on the first address family. Workloads that advertise their pod IP may give the wrong family. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "ipv6-address-duplicate" }} Another machine has one of the node's IPv6 addresses. IPv6 may fail for the node or its pods. First step, on {{ $node }}: `ip -6 address show dadfailed`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "ipv6-default-route-lost" }} The node has lost its IPv6 default route. The node and its pods cannot reach other networks over IPv6. First step, on {{ $node }}: `ip -6 route show default`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "ipv6-disabled" }} IPv6 is disabled on the node. Pods there have no IPv6, and new ones fail to start. First step, on {{ $node }}: `sysctl -a --pattern disable_ipv6`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "node-address-family-missing" }} The Node has an address in only one of its two families. Services of the other family leave out its host-network pods. First step: `kubectl describe node {{ $node }}`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "pod-address-family-missing" }} Pods get addresses in only one of the node's families. Pods there cannot use or serve Services of the other family. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "pod-cidr-family-missing" }} The Node has a pod CIDR in only one of the cluster's families. Pods there cannot use or serve Services of the other family. First step: `kubectl describe node {{ $node }}`. Evidence: `nodenet cluster -n nodenet`.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetBetweenNodesFailing
        expr: nodenet:cause{level="critical", id=~"inbound-blocked|link-congested|mtu-blackhole|node-address-duplicate|node-drops-packets|node-isolated|packet-loss|path-slow|peer-node-unreachable|peer-pods-unreachable|pod-bridge-down|pod-route-missing|route-diverted|rp-filter-drops|service-takes-node-address|tunnel-checksum-suspected|tunnel-down|tunnel-entry-wrong|uplink-mtu-lowered"}
        for: 3m
        labels: {"namespace":"nodenet","severity":"critical"}
        annotations:
          summary: 'Traffic between nodes is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "inbound-blocked" }} A firewall rule drops connections that arrive from other nodes' pods. Pods there cannot be reached from other nodes. First step, on {{ $node }}: `nft list chains`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "link-congested" }} A link of the node is full. Much of the node's traffic is lost, so lookups and connections fail. First step, on {{ $node }}: `tc -s qdisc show`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "mtu-blackhole" }} Full-size packets vanish between nodes. Connections open, then hang at the first large message. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "node-address-duplicate" }} Two machines use one node address. Traffic to that node and its pods fails on and off. First step: `kubectl get nodes -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "node-drops-packets" }} The node's kernel or network card drops packets. Connections are slow, and lookups time out. First step, on {{ $node }}: `ip -s -s link`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "node-isolated" }} The node reaches no other machine. Every pod there is cut off. First step: `kubectl get node {{ $node }} -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "packet-loss" }} A lasting share of packets between nodes is lost. Connections are slow, and lookups time out. First step, on {{ $node }}: `ip -statistics link`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "path-slow" }} Round trips between nodes take much longer than usual. Every request and lookup that crosses that path waits. First step, on {{ $node }}: `tc -s qdisc show`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "peer-node-unreachable" }} A Ready node does not answer at its own address. Pods that need that node lose DNS or the API. First step: `kubectl get nodes -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "peer-pods-unreachable" }} A node answers, and its pods do not. Pods on different nodes cannot reach each other. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "pod-bridge-down" }} The pods' bridge is down or gone. Pods there reach nothing. First step, on {{ $node }}: `ip -brief link`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "pod-route-missing" }} The node has no route to another node's pods. Pods there fail whenever a Service picks a backend on that node. First step, on {{ $node }}: `ip route`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "route-diverted" }} A policy rule takes the cluster's traffic away from its routes. Pods there cannot reach other nodes or their pods. First step, on {{ $node }}: `ip rule`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "rp-filter-drops" }} The reverse path filter drops packets from other nodes. Traffic between nodes is lost. First step, on {{ $node }}: `sysctl -a --pattern rp_filter`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "service-takes-node-address" }} A Service has a node's address as its external IP. Other nodes cannot reach that node, and it may lose the API. First step: `kubectl get services --all-namespaces -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "tunnel-checksum-suspected" }} Tunnelled packets seem to get bad checksums. Services fail there when the backend is on another node. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "tunnel-down" }} The tunnel to other nodes is down or gone. Pods there reach no pod on another node. First step, on {{ $node }}: `ip -brief link`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "tunnel-entry-wrong" }} The tunnel's entry for another node is missing or wrong. Pods there cannot reach that node's pods. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "uplink-mtu-lowered" }} The uplink's MTU has fallen below the pods'. Connections open, then hang at the first large message. First step, on {{ $node }}: `ip link`. Evidence: `nodenet cluster -n nodenet`.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetBetweenNodesFailing
        expr: nodenet:cause{level="warning", id=~"inbound-blocked|link-congested|mtu-blackhole|node-address-duplicate|node-drops-packets|node-isolated|packet-loss|path-slow|peer-node-unreachable|peer-pods-unreachable|pod-bridge-down|pod-route-missing|route-diverted|rp-filter-drops|service-takes-node-address|tunnel-checksum-suspected|tunnel-down|tunnel-entry-wrong|uplink-mtu-lowered"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"namespace":"nodenet","severity":"warning"}
        annotations:
          summary: 'Traffic between nodes is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "inbound-blocked" }} A firewall rule drops connections that arrive from other nodes' pods. Pods there cannot be reached from other nodes. First step, on {{ $node }}: `nft list chains`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "link-congested" }} A link of the node is full. All traffic to and from the node is slow, and some is lost. First step, on {{ $node }}: `tc -s qdisc show`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "mtu-blackhole" }} Full-size packets vanish between nodes. Connections open, then hang at the first large message. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "node-address-duplicate" }} Two machines use one node address. Traffic to that node may go to the wrong machine. First step: `kubectl get nodes -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "node-drops-packets" }} The node's kernel or network card drops packets. Connections are slow, and lookups time out. First step, on {{ $node }}: `ip -s -s link`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "node-isolated" }} The node reaches no other machine. Every pod there is cut off. First step: `kubectl get node {{ $node }} -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "packet-loss" }} A lasting share of packets between nodes is lost. Connections are slow, and lookups time out. First step, on {{ $node }}: `ip -statistics link`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "path-slow" }} Round trips between nodes take much longer than usual. Every request and lookup that crosses that path waits. First step, on {{ $node }}: `tc -s qdisc show`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "peer-node-unreachable" }} A Ready node does not answer at its own address. Traffic to that node and its pods may be lost. First step: `kubectl get nodes -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "peer-pods-unreachable" }} A node answers, and its pods do not. Traffic between some nodes' pods may be lost. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "pod-bridge-down" }} The pods' bridge is down or gone. Pods there reach nothing. First step, on {{ $node }}: `ip -brief link`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "pod-route-missing" }} The node has no route to another node's pods. Pods there fail whenever a Service picks a backend on that node. First step, on {{ $node }}: `ip route`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "route-diverted" }} A policy rule takes the cluster's traffic away from its routes. Some traffic to other nodes is lost. First step, on {{ $node }}: `ip rule`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "rp-filter-drops" }} The reverse path filter drops packets from other nodes. Some traffic between nodes is lost. First step, on {{ $node }}: `sysctl -a --pattern rp_filter`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "service-takes-node-address" }} A Service has a node's address as its external IP. Other nodes cannot reach that node, and it may lose the API. First step: `kubectl get services --all-namespaces -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "tunnel-checksum-suspected" }} Tunnelled packets seem to get bad checksums. Services fail there when the backend is on another node. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "tunnel-down" }} The tunnel to other nodes is down or gone. Pods there reach no pod on another node. First step, on {{ $node }}: `ip -brief link`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "tunnel-entry-wrong" }} The tunnel's entry for another node is missing or wrong. Pods there cannot reach that node's pods. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "uplink-mtu-lowered" }} The uplink's MTU has fallen below the pods'. Pods' full-size packets may be lost. First step, on {{ $node }}: `ip link`. Evidence: `nodenet cluster -n nodenet`.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetTargetFailing
        expr: nodenet:cause{level="critical", id=~"target-failing"}
        for: 3m
        labels: {"namespace":"nodenet","severity":"critical"}
        annotations:
          summary: 'Target {{ $labels.target }} is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "target-failing" }} One of your own targets fails or is too slow. Workloads there that depend on it fail. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetTargetFailing
        expr: nodenet:cause{level="warning", id=~"target-failing"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"namespace":"nodenet","severity":"warning"}
        annotations:
          summary: 'Target {{ $labels.target }} is failing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "target-failing" }} One of your own targets fails or is too slow. Workloads there that depend on it fail. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetOtherFinding
        expr: nodenet:cause{level="critical", id!~"dns-aaaa-failing|dns-domain-mismatch|dns-forward-loop|dns-host-unreachable|dns-lossy|dns-nameserver-wrong|dns-no-endpoints|dns-no-local-endpoint|dns-node-cache-cut-off|dns-node-cache-down|dns-overloaded|dns-port-blocked|dns-records-stale|dns-replica-failing|dns-search-failing|dns-search-hijacked|dns-service-missing|dns-upstream-failing|dns-upstream-slow|dns-wrong-answer|apiserver-balancer-down|apiserver-cert-invalid|apiserver-endpoint-stale|apiserver-not-ready|apiserver-unreachable|bridge-netfilter-off|conntrack-full|conntrack-stale|forward-blocked|hairpin-off|host-port-failing|ip-forwarding-off|kube-proxy-down|neighbour-table-full|pod-egress-failing|proxy-captures-cluster|service-route-missing|service-rules-stale|source-ports-exhausted|pool-exhausted|pool-nearly-full|pool-leaked|cidr-overlap|cni-config-changed|cni-not-ready|pod-address-duplicate|pod-cidr-duplicate|pod-cidr-missing|pod-sandbox-failing|pool-cidr-mismatch|pool-too-small|family-order-mismatch|ipv6-address-duplicate|ipv6-default-route-lost|ipv6-disabled|node-address-family-missing|pod-address-family-missing|pod-cidr-family-missing|inbound-blocked|link-congested|mtu-blackhole|node-address-duplicate|node-drops-packets|node-isolated|packet-loss|path-slow|peer-node-unreachable|peer-pods-unreachable|pod-bridge-down|pod-route-missing|route-diverted|rp-filter-drops|service-takes-node-address|tunnel-checksum-suspected|tunnel-down|tunnel-entry-wrong|uplink-mtu-lowered|target-failing|agent-absent|agent-stuck|verdict-unknown|pool-forecast"}
        for: 3m
        labels: {"namespace":"nodenet","severity":"critical"}
        annotations:
          summary: 'nodenet has a finding on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "canary-missing" }} nodenet's canary pod is not running, or cannot reach its agent. Faults that only pods suffer go unseen there, and other new pods may not start either. First step: `kubectl -n nodenet get pods -l app.kubernetes.io/component=canary -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "check-blind" }} nodenet lacks a right or a file that a check needs. Nothing is known to fail, but a fault could go unseen. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "unexplained-failure" }} Probes keep failing, and the cause is not known. Pods there may lack DNS, Services or the API. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetOtherFinding
        expr: nodenet:cause{level="warning", id!~"dns-aaaa-failing|dns-domain-mismatch|dns-forward-loop|dns-host-unreachable|dns-lossy|dns-nameserver-wrong|dns-no-endpoints|dns-no-local-endpoint|dns-node-cache-cut-off|dns-node-cache-down|dns-overloaded|dns-port-blocked|dns-records-stale|dns-replica-failing|dns-search-failing|dns-search-hijacked|dns-service-missing|dns-upstream-failing|dns-upstream-slow|dns-wrong-answer|apiserver-balancer-down|apiserver-cert-invalid|apiserver-endpoint-stale|apiserver-not-ready|apiserver-unreachable|bridge-netfilter-off|conntrack-full|conntrack-stale|forward-blocked|hairpin-off|host-port-failing|ip-forwarding-off|kube-proxy-down|neighbour-table-full|pod-egress-failing|proxy-captures-cluster|service-route-missing|service-rules-stale|source-ports-exhausted|pool-exhausted|pool-nearly-full|pool-leaked|cidr-overlap|cni-config-changed|cni-not-ready|pod-address-duplicate|pod-cidr-duplicate|pod-cidr-missing|pod-sandbox-failing|pool-cidr-mismatch|pool-too-small|family-order-mismatch|ipv6-address-duplicate|ipv6-default-route-lost|ipv6-disabled|node-address-family-missing|pod-address-family-missing|pod-cidr-family-missing|inbound-blocked|link-congested|mtu-blackhole|node-address-duplicate|node-drops-packets|node-isolated|packet-loss|path-slow|peer-node-unreachable|peer-pods-unreachable|pod-bridge-down|pod-route-missing|route-diverted|rp-filter-drops|service-takes-node-address|tunnel-checksum-suspected|tunnel-down|tunnel-entry-wrong|uplink-mtu-lowered|target-failing|agent-absent|agent-stuck|verdict-unknown|pool-forecast"} unless ignoring (level) nodenet:cause{level="critical"}
        for: 15m
        labels: {"namespace":"nodenet","severity":"warning"}
        annotations:
          summary: 'nodenet has a finding on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "canary-missing" }} nodenet's canary pod is not running, or cannot reach its agent. Faults that only pods suffer go unseen there, and other new pods may not start either. First step: `kubectl -n nodenet get pods -l app.kubernetes.io/component=canary -o wide`. Evidence: `nodenet cluster -n nodenet`.
            {{- else if eq $labels.id "check-blind" }} nodenet lacks a right or a file that a check needs. Nothing is known to fail, but a fault could go unseen. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else if eq $labels.id "unexplained-failure" }} Probes keep failing, and the cause is not known. Pods there may lack DNS, Services or the API. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }}
            {{- $place := printf "cluster=%q, node=%q, level=%q" $labels.cluster $node $labels.level }}
            {{- if printf "nodenet:finding:repeated{%s, id=%q}" $place $labels.id | query }} It comes and goes
            {{- range printf "group by (id) (nodenet:finding:folded{%s})" $place | query | sortByLabel "id" }}, also as {{ .Labels.id }}{{ end -}}
            . `nodenet history -n nodenet` lists the outages.{{ end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetAgentAbsent
        expr: nodenet:cause{id="agent-absent"}
        for: 10m
        labels: {"namespace":"nodenet","severity":"warning"}
        annotations:
          summary: 'No agent can be scraped on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "agent-absent" }} nodenet's agent is missing, down, or out of Prometheus's reach. A network fault there would raise no alert. First step: `kubectl -n nodenet get pods -o wide --field-selector spec.nodeName={{ $node }}`. Evidence: `nodenet cluster -n nodenet`.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetAgentStuck
        expr: nodenet:cause{id="agent-stuck"}
        for: 5m
        labels: {"namespace":"nodenet","severity":"warning"}
        annotations:
          summary: 'The agent has stopped probing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "agent-stuck" }} nodenet's agent answers, and finishes no round of probes. A network fault there would raise no alert. First step: `kubectl -n nodenet get pods -o wide --field-selector spec.nodeName={{ $node }}`. Evidence: `nodenet cluster -n nodenet`.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetVerdictUnknown
        expr: nodenet:cause{id="verdict-unknown"}
        for: 15m
        labels: {"namespace":"nodenet","severity":"warning"}
        annotations:
          summary: 'The agent can judge nothing on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "verdict-unknown" }} nodenet's agent cannot read enough to judge the network. A network fault there would raise no alert. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetPoolWillRunOut
        expr: nodenet:cause{id="pool-forecast"}
        for: 30m
        labels: {"namespace":"nodenet","severity":"warning"}
        annotations:
          summary: 'Pod addresses will run out within 4 hours on {{ if $labels.node }}{{ $labels.node }}{{ else }}{{ $value }} node(s){{ end }}{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.id }}'
          description: |-
            {{ $node := $labels.node }}{{ if $node }}Node: {{ $node }}{{ else }}Nodes include:
            {{- range printf "topk(5, group by (node) (nodenet:finding:located{cluster=%q, id=%q, target=%q}))" $labels.cluster $labels.id $labels.target | query | sortByLabel "node" }} {{ .Labels.node }}
            {{- if not $node }}{{ $node = .Labels.node }}{{ end }}{{ end }}{{ end }}.
            {{- if eq $labels.id "pool-forecast" }} Use of pod addresses is rising fast enough to empty the pool. Nothing fails yet; new pods will not start there when they run out. First step: `nodenet cluster -n nodenet`, which gives the evidence.
            {{- else }} First step: `nodenet cluster -n nodenet`, which gives the cause and who is hurt.
            {{- end }} Runbook: `nodenet explain {{ $labels.id }}`.
      - alert: NodenetScrapesLost
        expr: |-
          group by (cluster) (last_over_time(nodenet:agents:count[1d])) unless on (cluster) up{job="nodenet"} == 1
          or absent(up{job="nodenet"} == 1) unless on () group by (cluster) (last_over_time(nodenet:agents:count[1d]))
        for: 5m
        labels: {"namespace":"nodenet","severity":"critical"}
        annotations:
          summary: Prometheus scrapes no nodenet agent{{ with $labels.cluster }} in {{ . }}{{ end }}
          description: >-
            No other nodenet alert can fire, so a network fault anywhere would go unseen. The network of Prometheus's
            own node may be broken. First step: `nodenet cluster -n nodenet`.
            Runbook: `nodenet explain scrapes-lost`.
