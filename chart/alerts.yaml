# The alerts on findings. A finding that no pattern matches goes to NodenetOtherFinding.
alerts:
  - name: NodenetDnsFailing
    summary: Cluster DNS is failing
    ids: dns-.*
  - name: NodenetServiceNetworkFailing
    summary: The service network is failing
    ids: kube-proxy-down|service-.*|apiserver-.*|ip-forwarding-off|forward-blocked|bridge-netfilter-off|hairpin-off|conntrack-full|neighbour-table-full|proxy-captures-cluster|pod-egress-failing|host-port-failing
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
    ids: pool-too-small|pool-cidr-mismatch|pod-cidr-missing|pod-address-duplicate|cni-not-ready|cidr-overlap|cni-config-changed|pod-sandbox-failing|pod-cidr-duplicate
  - name: NodenetDualStackBroken
    summary: An address family is broken
    ids: ipv6-.*|.*-family-missing|family-order-mismatch
  - name: NodenetBetweenNodesFailing
    summary: Traffic between nodes is failing
    ids: pod-route-missing|peer-.*|node-isolated|mtu-blackhole|packet-loss|route-diverted|rp-filter-drops|tunnel-.*|node-address-duplicate|pod-bridge-down
  - name: NodenetTargetFailing
    summary: "Target {{ $labels.target }} is failing"
    ids: target-failing
