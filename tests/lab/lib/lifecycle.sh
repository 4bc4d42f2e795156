# shellcheck shell=bash
# Bringing the cluster and its nodes up and down.

check_shape() {
  ((EUID == 0)) || fail "the lab needs root"
  [[ -x $TOOLS/bin/kubelet ]] || fail "no Kubernetes in $TOOLS: run tests/lab/setup"
  [[ ! -e $STATE ]] || fail "a cluster is already in $STATE: run 'LAB=$LAB $SELF down' first"
  [[ $NODES =~ ^cp( w[1-9])*$ ]] || fail "NODES must be cp, then any of w1 to w9, not '$NODES'"
  [[ $FAMILIES =~ ^(4|6|4 6|6 4)$ ]] || fail "FAMILIES must be 4, 6, '4 6' or '6 4', not '$FAMILIES'"
  [[ $PROXY =~ ^(iptables|nftables|ipvs)$ ]] || fail "PROXY must be iptables, nftables or ipvs, not '$PROXY'"
  [[ $PROXY != ipvs || -e /proc/net/ip_vs ]] || fail "this kernel has no IPVS loaded: see make vm-test"
  [[ $NETWORK =~ ^(routes|vxlan|bgp|wireguard|ipip)$ ]] ||
    fail "NETWORK must be routes, vxlan, bgp, wireguard or ipip, not '$NETWORK'"
  [[ $NETWORK != ipip || -e /sys/class/net/tunl0 ]] || fail "this kernel has no IPIP loaded: see make vm-test"
  [[ $NETWORK != ipip || $FAMILIES == 4 ]] || fail "IPIP carries only IPv4: set FAMILIES=4"
  [[ $CNI =~ ^(bridge|ptp|routed)$ ]] || fail "CNI must be bridge, ptp or routed, not '$CNI'"
  [[ $DNS_CACHES =~ ^((dnsmasq|unbound) ?)*$ ]] || fail "DNS_CACHES must be dnsmasq, unbound or both, not '$DNS_CACHES'"
  [[ -z $DNS_CACHES$API_BALANCER || $FAMILIES == 4* ]] || fail "DNS_CACHES and API_BALANCER need IPv4 as the first family"
  [[ -d /proc/sys/net/bridge ]] || fail "the lab needs bridge netfilter: run 'modprobe br_netfilter'"
}

# A separate session, so that it outlives a Ctrl-C or a SIGKILL of the owner.
watch_owner() {
  echo $$ >"$STATE/watcher.pid"
  while [[ -e /proc/$1 ]]; do sleep 1; done
  down
}

abandon() {
  echo "the cluster did not start; the end of each log follows" >&2
  tail -n 4 "$STATE"/*/*.log 2>/dev/null | cut -c1-300 >&2 || true
  down
}

up() {
  local node
  check_shape
  mkdir -p "$STATE/images"
  save_shape
  trap abandon EXIT
  trap 'trap - EXIT; down 2>/dev/null; exit 130' INT TERM
  [[ -z ${OWNER:-} ]] || setsid -f "$SELF" watch-owner "$OWNER" </dev/null >/dev/null 2>&1
  create_switch
  for node in $NODES; do power_on "$node"; done
  connect
  start_api_server
  if [[ -z $API_ONLY ]]; then
    upstream start
    pack_base_images
    for node in $NODES; do start_containerd "$node"; import_all "$node"; done
  fi
  wait_for "the API server" api_server_is_ready
  if [[ -z $API_ONLY ]]; then
    start_api_balancer
    start_controllers
    for node in $NODES; do register "$node"; done
    kube wait --for condition=Ready nodes --all --timeout "${PATIENCE}s" >/dev/null
    wait_for "the nodes to accept pods" nodes_accept_pods
    install_dns
  fi
  trap - EXIT INT TERM
}

# Until then the scheduler would put both DNS replicas on whichever node is first.
nodes_accept_pods() { [[ $(kube get nodes -o 'jsonpath={.items[*].spec.taints[*].key}') != *not-ready* ]]; }

join() {
  [[ $1 =~ ^w[1-9]$ && ! -e $STATE/$1 ]] || fail "'$1' is not a free name among w1 to w9"
  power_on "$1"
  connect
  [[ $NETWORK != wireguard ]] || greet_by_wireguard "$1"
  start_containerd "$1"
  import_all "$1"
  register "$1"
}

leave() {
  [[ $1 =~ ^w[1-9]$ ]] || fail "'$1' is not among w1 to w9"
  stop "$1" kubelet
  kube delete node "$1" --ignore-not-found >/dev/null
  kube delete pods --all-namespaces --field-selector "spec.nodeName=$1" --force --grace-period 0 >/dev/null 2>&1
  power_off "$1"
  connect
}

# A second Ctrl-C must not stop it halfway, and the watcher may be at the same work.
down() {
  local node lock watcher
  trap '' INT TERM PIPE
  [[ -d $STATE ]] || return 0
  exec {lock}<"$STATE"
  flock "$lock"
  for node in $(nodes); do power_off "$node"; done
  remove_namespace switch
  watcher=$(cat "$STATE/watcher.pid" 2>/dev/null || true)
  [[ -z $watcher || $watcher == "$$" ]] || end_process "$watcher" watch-owner
  rm -rf "$STATE"
}
