# The alerts on findings. `make generate` writes their `ids` from the `alert` in each runbook's front matter.
# A finding that names no alert goes to NodenetOtherFinding.
alerts:
  - name: NodenetDnsFailing
    summary: Cluster DNS is failing
    ids: dns-aaaa-failing|dns-domain-mismatch|dns-forward-loop|dns-host-unreachable|dns-lossy|dns-nameserver-wrong|dns-no-endpoints|dns-no-local-endpoint|dns-node-cache-cut-off|dns-node-cache-down|dns-overloaded|dns-port-blocked|dns-records-stale|dns-replica-failing|dns-search-failing|dns-search-hijacked|dns-service-missing|dns-upstream-failing|dns-upstream-slow|dns-wrong-answer
  - name: NodenetServiceNetworkFailing
    summary: The service network is failing
    ids: apiserver-balancer-down|apiserver-cert-invalid|apiserver-endpoint-stale|apiserver-not-ready|apiserver-unreachable|bridge-netfilter-off|conntrack-full|conntrack-stale|forward-blocked|hairpin-off|host-port-failing|ip-forwarding-off|kube-proxy-down|neighbour-table-full|pod-egress-failing|proxy-captures-cluster|service-route-missing|service-rules-stale|source-ports-exhausted
  - name: NodenetPoolExhausted
    summary: No pod address is left
    ids: pool-exhausted
  - name: NodenetPoolNearlyFull
    summary: Few pod addresses are left
    ids: pool-nearly-full
  - name: NodenetPoolLeaking
    summary: Pod addresses are leaking
    ids: pool-leaked
  - name: NodenetPodAddressingWrong
    summary: Pod addressing is wrong
    ids: cidr-overlap|cni-config-changed|cni-not-ready|pod-address-duplicate|pod-cidr-duplicate|pod-cidr-missing|pod-sandbox-failing|pool-cidr-mismatch|pool-too-small
  - name: NodenetDualStackBroken
    summary: An address family is broken
    ids: family-order-mismatch|ipv6-address-duplicate|ipv6-default-route-lost|ipv6-disabled|node-address-family-missing|pod-address-family-missing|pod-cidr-family-missing
  - name: NodenetBetweenNodesFailing
    summary: Traffic between nodes is failing
    ids: inbound-blocked|link-congested|mtu-blackhole|node-address-duplicate|node-drops-packets|node-isolated|packet-loss|path-slow|peer-node-unreachable|peer-pods-unreachable|pod-bridge-down|pod-route-missing|route-diverted|rp-filter-drops|service-takes-node-address|tunnel-checksum-suspected|tunnel-down|tunnel-entry-wrong|uplink-mtu-lowered
  - name: NodenetTargetFailing
    summary: "Target {{ $labels.target }} is failing"
    ids: target-failing

# The alerts on what only Prometheus can see. `values` names their section of the values, and `ids` their runbook.
agentAlerts:
  - name: NodenetAgentAbsent
    summary: No agent can be scraped
    ids: agent-absent
    values: agentAbsent
  - name: NodenetAgentStuck
    summary: The agent has stopped probing
    ids: agent-stuck
    values: agentStuck
  - name: NodenetVerdictUnknown
    summary: The agent can judge nothing
    ids: verdict-unknown
    values: verdictUnknown
  - name: NodenetPoolWillRunOut
    summary: Pod addresses will run out within HOURS hours
    ids: pool-forecast
    values: poolForecast

# What an alert says of each finding. `make generate` writes it from these keys of the runbooks' front matter:
#   cause, hurts  Sentences, without their full stop.
#   warning       In place of `hurts`, where a warning hurts less.
#   first         A command that only reads, with NODE and NAMESPACE filled in. Without it, `nodenet cluster`.
#   onNode        The same, for a command that runs on the node.
findings:
  agent-absent:
    cause: nodenet's agent is missing, down, or out of Prometheus's reach
    hurts: A network fault there would raise no alert
    first: kubectl -n NAMESPACE get pods -o wide --field-selector spec.nodeName=NODE
  agent-stuck:
    cause: nodenet's agent answers, and finishes no round of probes
    hurts: A network fault there would raise no alert
    first: kubectl -n NAMESPACE get pods -o wide --field-selector spec.nodeName=NODE
  apiserver-balancer-down:
    cause: The address in front of the API servers is dead
    hurts: Kubelets and Service proxies that use it are cut off from the API
    warning: The address that the agent was given for the API has never worked
    first: kubectl get nodes
  apiserver-cert-invalid:
    cause: Pods cannot verify the API server's certificate
    hurts: Every in-cluster client fails at its next connection
  apiserver-endpoint-stale:
    cause: The kubernetes Service lists an address where no API server is
    hurts: A share of pods' new connections to the API fails
    first: kubectl -n default get endpointslices -l kubernetes.io/service-name=kubernetes
  apiserver-not-ready:
    cause: An API server says that it is not ready
    hurts: Pods cannot use the Kubernetes API
    warning: A share of API requests may fail
    first: kubectl get --raw "/readyz?verbose"
  apiserver-unreachable:
    cause: An API server does not answer at its own address
    hurts: Pods cannot use the Kubernetes API
    warning: A share of API requests fails
    first: kubectl get --raw /livez
  bridge-netfilter-off:
    cause: The pods' bridge skips netfilter
    hurts: Pods there fail whenever a Service picks a backend on their own node
    onNode: sysctl net.bridge.bridge-nf-call-iptables
  canary-missing:
    cause: nodenet's canary pod is not running, or cannot reach its agent
    hurts: Faults that only pods suffer go unseen there, and other new pods may not start either
    first: kubectl -n NAMESPACE get pods -l app.kubernetes.io/component=canary -o wide
  check-blind:
    cause: nodenet lacks a right or a file that a check needs
    hurts: Nothing is known to fail, but a fault could go unseen
  cidr-overlap:
    cause: The pod or Service range overlaps a network of the host
    hurts: Pods there cannot reach the machines in the overlap
    onNode: ip route
  cni-config-changed:
    cause: The CNI config has changed under the running pods
    hurts: The next pod there may get no working network
    onNode: ls -lc /etc/cni/net.d
  cni-not-ready:
    cause: The CNI plugin has no valid config, or keeps failing
    hurts: New pods cannot start there; running ones are unharmed
    first: kubectl describe node NODE
  conntrack-full:
    cause: The connection tracking table is full, or nearly
    hurts: New connections on the node are dropped at random
    warning: Nothing fails yet; new connections will be dropped when it fills
    onNode: sysctl net.netfilter.nf_conntrack_count net.netfilter.nf_conntrack_max
  conntrack-stale:
    cause: Old connection entries send UDP traffic to a pod that has gone
    hurts: Clients there that keep one UDP socket get no answer
    onNode: conntrack -L -p udp
  dns-aaaa-failing:
    cause: AAAA queries fail while A queries work
    hurts: Lookups of outside names take seconds or fail
    warning: Lookups of outside names are slow, or fail in some pods
    first: kubectl -n kube-system logs -l k8s-app=kube-dns --tail=20
  dns-domain-mismatch:
    cause: Pods search another domain than cluster DNS serves
    hurts: Pods there cannot resolve short Service names
    first: kubectl -n kube-system get configmap coredns -o yaml
  dns-forward-loop:
    cause: The node's resolv.conf makes cluster DNS forward to itself
    hurts: Outside names fail, and all lookups once the DNS pods exit
    first: kubectl -n kube-system logs -l k8s-app=kube-dns --tail=5
  dns-host-unreachable:
    cause: The node itself cannot reach cluster DNS, though its pods can
    hurts: Host-network pods there that use cluster DNS fail some or all lookups
    first: kubectl get networkpolicies -A
  dns-lossy:
    cause: A lasting share of DNS queries is lost or slow
    hurts: Pods there wait seconds for some lookups
    first: kubectl -n kube-system get pods -l k8s-app=kube-dns -o wide
  dns-nameserver-wrong:
    cause: The kubelet gives pods a nameserver that does not know the cluster
    hurts: Pods there cannot find Services by name
    warning: Lookups there work only through another nameserver
    first: kubectl get --raw /api/v1/nodes/NODE/proxy/configz
  dns-no-endpoints:
    cause: The DNS Service has no ready pod
    hurts: No pod can resolve any name
    first: kubectl -n kube-system get pods -l k8s-app=kube-dns
  dns-no-local-endpoint:
    cause: The DNS Service keeps queries on the node, which has no ready replica
    hurts: Pods there resolve nothing
    first: kubectl get pods -A -o wide --field-selector spec.nodeName=NODE
  dns-node-cache-cut-off:
    cause: The node's DNS cache gets nothing from cluster DNS
    hurts: Pods there cannot resolve names
    warning: Pods there resolve only the cluster names that the cache remembers
    onNode: ss -lnup 'sport = :53'
  dns-node-cache-down:
    cause: The node's DNS cache is silent
    hurts: Pods there resolve nothing
    warning: Lookups there work only through another nameserver
    onNode: ss -lnup 'sport = :53'
  dns-overloaded:
    cause: DNS servers are overloaded
    hurts: Lookups time out
    warning: Lookups are slow
    first: kubectl -n kube-system describe pods -l k8s-app=kube-dns
  dns-port-blocked:
    cause: Port 53 is filtered on the way to the DNS pods
    hurts: Pods there cannot resolve names
    warning: Large answers, which need TCP, do not reach pods there
    first: kubectl get networkpolicies -A
  dns-records-stale:
    cause: A DNS replica has stopped learning of new Services
    hurts: Pods cannot find new Services in a share of lookups
    first: kubectl -n kube-system logs -l k8s-app=kube-dns
  dns-replica-failing:
    cause: A ready DNS replica does not answer
    hurts: Lookups fail in every pod
    warning: A share of every pod's lookups fails or takes seconds
    first: kubectl -n kube-system get pods -l k8s-app=kube-dns -o wide
  dns-search-failing:
    cause: A search domain of the node gives errors for names that do not exist
    hurts: Outside names are slow or fail in pods there
    onNode: cat /etc/resolv.conf
  dns-search-hijacked:
    cause: A search domain of the node answers for every name
    hurts: Pods there may connect to the wrong server for outside names
    onNode: cat /etc/resolv.conf
  dns-service-missing:
    cause: The cluster has no DNS Service
    hurts: No pod can resolve any name
    first: kubectl -n kube-system get services
  dns-upstream-failing:
    cause: Cluster DNS gets no answer from its upstream resolvers
    hurts: Pods cannot resolve names outside the cluster
    warning: A share of the lookups of outside names fail
    first: kubectl -n kube-system logs -l k8s-app=kube-dns
  dns-upstream-slow:
    cause: Cluster DNS waits long for its upstream resolvers
    hurts: Pods wait for every outside name that is not cached
    first: kubectl -n kube-system get configmap coredns -o yaml
  dns-wrong-answer:
    cause: Cluster DNS gives wrong answers for the cluster's own names
    hurts: Pods cannot find Services by name
    warning: Lookups work only through another nameserver
    first: kubectl -n kube-system logs -l k8s-app=kube-dns
  family-order-mismatch:
    cause: The node, its pods and the Services disagree on the first address family
    hurts: Workloads that advertise their pod IP may give the wrong family
  forward-blocked:
    cause: A firewall or policy drops pods' packets
    hurts: Pods there cannot reach what their node can
    onNode: iptables -S FORWARD
  hairpin-off:
    cause: Hairpin mode is off
    hurts: A pod there hangs when it calls its own Service
    onNode: bridge -details link show
  host-port-failing:
    cause: A host port does not lead to its pod
    hurts: Clients of that port on the node cannot connect
  inbound-blocked:
    cause: A firewall rule drops connections that arrive from other nodes' pods
    hurts: Pods there cannot be reached from other nodes
    onNode: nft list chains
  ip-forwarding-off:
    cause: IP forwarding is off
    hurts: Pods there cannot leave the node or be reached
    warning: Pods there may be unable to leave the node
    onNode: sysctl net.ipv4.ip_forward net.ipv6.conf.all.forwarding
  ipv6-address-duplicate:
    cause: Another machine has one of the node's IPv6 addresses
    hurts: IPv6 fails for the node or its pods
    warning: IPv6 may fail for the node or its pods
    onNode: ip -6 address show dadfailed
  ipv6-default-route-lost:
    cause: The node has lost its IPv6 default route
    hurts: The node and its pods cannot reach other networks over IPv6
    onNode: ip -6 route show default
  ipv6-disabled:
    cause: IPv6 is disabled on the node
    hurts: Pods there have no IPv6, and new ones fail to start
    onNode: sysctl -a --pattern disable_ipv6
  kube-proxy-down:
    cause: kube-proxy is not running
    hurts: Pods there cannot reach Services
    warning: Pods there miss new Services and changed backends
    first: kubectl -n kube-system get pods -l k8s-app=kube-proxy -o wide
  link-congested:
    cause: A link of the node is full
    hurts: Much of the node's traffic is lost, so lookups and connections fail
    warning: All traffic to and from the node is slow, and some is lost
    onNode: tc -s qdisc show
  mtu-blackhole:
    cause: Full-size packets vanish between nodes
    hurts: Connections open, then hang at the first large message
  neighbour-table-full:
    cause: The ARP or IPv6 neighbour table is full, or nearly
    hurts: Packets to new pods and nodes are dropped
    warning: Nothing fails yet; packets to new pods will be dropped when it fills
    onNode: ip -statistics ntable show
  node-address-duplicate:
    cause: Two machines use one node address
    hurts: Traffic to that node and its pods fails on and off
    warning: Traffic to that node may go to the wrong machine
    first: kubectl get nodes -o wide
  node-address-family-missing:
    cause: The Node has an address in only one of its two families
    hurts: Services of the other family leave out its host-network pods
    first: kubectl describe node NODE
  node-drops-packets:
    cause: The node's kernel or network card drops packets
    hurts: Connections are slow, and lookups time out
    onNode: ip -s -s link
  node-isolated:
    cause: The node reaches no other machine
    hurts: Every pod there is cut off
    first: kubectl get node NODE -o wide
  packet-loss:
    cause: A lasting share of packets between nodes is lost
    hurts: Connections are slow, and lookups time out
    onNode: ip -statistics link
  path-slow:
    cause: Round trips between nodes take much longer than usual
    hurts: Every request and lookup that crosses that path waits
    onNode: tc -s qdisc show
  peer-node-unreachable:
    cause: A Ready node does not answer at its own address
    hurts: Pods that need that node lose DNS or the API
    warning: Traffic to that node and its pods may be lost
    first: kubectl get nodes -o wide
  peer-pods-unreachable:
    cause: A node answers, and its pods do not
    hurts: Pods on different nodes cannot reach each other
    warning: Traffic between some nodes' pods may be lost
  pod-address-duplicate:
    cause: Pods' addresses are given out twice, or may be
    hurts: Pods that share an address lose traffic at random
    warning: Nothing fails yet; a new pod may get a running pod's address
    first: kubectl get pods -A -o wide --field-selector spec.nodeName=NODE
  pod-address-family-missing:
    cause: Pods get addresses in only one of the node's families
    hurts: Pods there cannot use or serve Services of the other family
  pod-bridge-down:
    cause: The pods' bridge is down or gone
    hurts: Pods there reach nothing
    onNode: ip -brief link
  pod-cidr-duplicate:
    cause: Two Nodes have overlapping pod CIDRs
    hurts: The pods of one of them are out of reach
    warning: Their pods may get the same addresses
  pod-cidr-family-missing:
    cause: The Node has a pod CIDR in only one of the cluster's families
    hurts: Pods there cannot use or serve Services of the other family
    first: kubectl describe node NODE
  pod-cidr-missing:
    cause: The Node has no pod CIDR
    hurts: No pod there gets an address
    first: kubectl describe node NODE
  pod-egress-failing:
    cause: Pods' traffic does not get out of the cluster
    hurts: Pods there reach nothing outside
    warning: Pods there may reach nothing outside
    onNode: iptables -t nat -S POSTROUTING
  pod-route-missing:
    cause: The node has no route to another node's pods
    hurts: Pods there fail whenever a Service picks a backend on that node
    onNode: ip route
  pod-sandbox-failing:
    cause: The network of one pod cannot be set up
    hurts: That pod cannot start
    first: kubectl get events -A --field-selector reason=FailedCreatePodSandBox
  pool-cidr-mismatch:
    cause: The node's pod network disagrees with its pod CIDR
    hurts: Pods there cannot be reached, or cannot start
    warning: Some pods there may be out of reach
  pool-exhausted:
    cause: No pod address is left
    hurts: New pods cannot start there; running ones are unharmed
  pool-forecast:
    cause: Use of pod addresses is rising fast enough to empty the pool
    hurts: Nothing fails yet; new pods will not start there when they run out
  pool-leaked:
    cause: Addresses are held for pods that no longer exist
    hurts: Fewer pods can start there
  pool-nearly-full:
    cause: Most pod addresses are in use
    hurts: Nothing fails yet; new pods will not start when they run out
  pool-too-small:
    cause: The node accepts more pods than it has addresses
    hurts: Nothing fails yet; the scheduler may send pods that cannot start
  proxy-captures-cluster:
    cause: NO_PROXY lacks the API server's address in some pods
    hurts: Those pods cannot use the Kubernetes API
  route-diverted:
    cause: A policy rule takes the cluster's traffic away from its routes
    hurts: Pods there cannot reach other nodes or their pods
    warning: Some traffic to other nodes is lost
    onNode: ip rule
  rp-filter-drops:
    cause: The reverse path filter drops packets from other nodes
    hurts: Traffic between nodes is lost
    warning: Some traffic between nodes is lost
    onNode: sysctl -a --pattern rp_filter
  service-route-missing:
    cause: The node has no route for the Service range
    hurts: Host-network pods there reach no Service
    onNode: ip route
  service-rules-stale:
    cause: The node's Service rules are out of date
    hurts: Pods there cannot reach Services
    warning: Pods there miss new Services and changed backends
    first: kubectl -n kube-system get pods -l k8s-app=kube-proxy -o wide
  service-takes-node-address:
    cause: A Service has a node's address as its external IP
    hurts: Other nodes cannot reach that node, and it may lose the API
    first: kubectl get services --all-namespaces -o wide
  source-ports-exhausted:
    cause: Masquerading has no source port left for one destination
    hurts: Pods' new connections to that destination are dropped
    onNode: conntrack --stats
  target-failing:
    cause: One of your own targets fails or is too slow
    hurts: Workloads there that depend on it fail
  tunnel-checksum-suspected:
    cause: Tunnelled packets seem to get bad checksums
    hurts: Services fail there when the backend is on another node
  tunnel-down:
    cause: The tunnel to other nodes is down or gone
    hurts: Pods there reach no pod on another node
    onNode: ip -brief link
  tunnel-entry-wrong:
    cause: The tunnel's entry for another node is missing or wrong
    hurts: Pods there cannot reach that node's pods
  unexplained-failure:
    cause: Probes keep failing, and the cause is not known
    hurts: Pods there may lack DNS, Services or the API
  uplink-mtu-lowered:
    cause: The uplink's MTU has fallen below the pods'
    hurts: Connections open, then hang at the first large message
    warning: Pods' full-size packets may be lost
    onNode: ip link
  verdict-unknown:
    cause: nodenet's agent cannot read enough to judge the network
    hurts: A network fault there would raise no alert
