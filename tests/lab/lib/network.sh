# shellcheck shell=bash
# The switch, the nodes' links, and the routes or tunnels between their pods.

# The switch is the nodes' default gateway, and routes nothing. Its forward hook sees all that it bridges.
create_switch() {
  ip netns add "$LAB-switch"
  net switch sysctl -qw net.ipv4.ip_forward=0 net.ipv6.conf.all.forwarding=0 \
    net.bridge.bridge-nf-call-iptables=1 net.bridge.bridge-nf-call-ip6tables=1
  net switch ip -batch - <<END
link set lo up
link add br0 type bridge
link set br0 mtu 1500 address 02:00:00:00:00:01 up
addr add 198.51.100.1/24 dev br0
addr add fd00:1::1/64 dev br0 nodad
END
}

upstream() {
  if [[ -e $STATE/upstream.pid ]]; then
    end_process "$(<"$STATE/upstream.pid")" "$STATE/upstream.pid"
    rm -f "$STATE/upstream.pid"
  fi
  [[ $1 == start ]] || return 0
  net switch setsid -f coredns -conf "${2:-$HERE/upstream.Corefile}" -pidfile "$STATE/upstream.pid" \
    </dev/null >>"$STATE/upstream.log" 2>&1
  wait_for "the upstream resolver" test -s "$STATE/upstream.pid"
}

# Moves these nodes, separated by commas, to a second switch at the far end of a slow wire.
delay() {
  local node pidfile=$STATE/slow-wire.pid
  [[ $1 != off ]] || { remove_delay "$pidfile"; return; }
  net switch ip -batch - <<END
tuntap add wire-near mode tap
tuntap add wire-far mode tap
link add far0 mtu 1500 up type bridge
link set wire-near master br0 up
link set wire-far master far0 up
END
  # Ahead of other work, or a busy machine would slow the frames that it is to spare.
  net switch setsid -f nice -n -15 python3 "$HERE/slow_wire.py" wire-near wire-far "$pidfile" "${@:2}" \
    </dev/null >>"$STATE/slow-wire.log" 2>&1
  wait_for "the slow wire" test -s "$pidfile"
  wait_for "the slow wire's ports" has_forwarding_ports wire-near wire-far
  for node in ${1//,/ }; do net switch ip link set "$node" master far0; done
}

has_forwarding_ports() {
  local port
  for port; do net switch bridge link show dev "$port" | grep -q 'state forwarding' || return; done
}

remove_delay() {
  local node
  for node in $(nodes); do net switch ip link set "$node" master br0; done
  # What is on the wire is lost with it.
  end_process "$(<"$1")" "$1"
  rm "$1"
  printf 'link del %s\n' far0 wire-near wire-far | net switch ip -batch -
}

plug_in() {
  local node=$1 i
  i=$(number "$node")
  ip netns add "$LAB-$node"
  net switch ip -batch - <<END
link add $node type veth peer name eth0 address 02:00:00:00:00:$i netns $LAB-$node
link set $node master br0 up
route replace 10.244.$i.0/24 via 198.51.100.$i
route replace fd00:244:0:$i::/64 via fd00:1::$i
END
  net "$node" sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 \
    net.bridge.bridge-nf-call-iptables=1 net.bridge.bridge-nf-call-ip6tables=1
  net "$node" ip link set lo up
  net "$node" ip link set eth0 up
  [[ $NETWORK != vxlan ]] || create_tunnels "$node" "$i"
  [[ $NETWORK != ipip ]] || raise_ipip "$node" "$i"
  rewire "$node"
}

rewire() {
  local node=$1 i peer
  i=$(number "$node")
  {
    ! has_family 4 || printf '%s\n' "addr replace 198.51.100.$i/24 dev eth0" "route replace default via 198.51.100.1"
    ! has_family 6 || printf '%s\n' "addr replace fd00:1::$i/64 dev eth0 nodad" "route replace default via fd00:1::1"
  } | net "$node" ip -batch -
  for peer in $(nodes); do
    [[ $peer != "$node" ]] || continue
    route_pods "$node" "$(number "$peer")"
    route_pods "$peer" "$i"
  done
}

# One tunnel for each family, laid out as flannel does it.
create_tunnels() {
  local node=$1 i=$2 options="dstport 8472 dev eth0 nolearning"
  ! has_family 4 || net "$node" ip -batch - <<END
link add vxlan4 address 02:00:00:00:04:$i type vxlan id 4 local 198.51.100.$i $options
addr add 10.244.$i.0/32 dev vxlan4
link set vxlan4 up
END
  ! has_family 6 || net "$node" ip -batch - <<END
link add vxlan6 address 02:00:00:00:06:$i type vxlan id 6 local fd00:1::$i $options
addr add fd00:244:0:$i::/128 dev vxlan6 nodad
link set vxlan6 up
END
}

# As Calico does it: the kernel's own tunl0, which sends each packet to its route's gateway.
raise_ipip() {
  net "$1" ip addr add "10.244.$2.0/32" dev tunl0
  net "$1" ip link set tunl0 up
}

# What flannel publishes on the Node.
tunnel_annotations() {
  jq -cn --arg i "$1" --arg network "$NETWORK" --arg families "$FAMILIES" '
    def tunnel_end($vni): {VNI: $vni, VtepMAC: "02:00:00:00:0\($vni):\($i)"} | tojson;
    {"4": {"backend-data": tunnel_end(4), "public-ip": "198.51.100.\($i)"},
     "6": {"backend-v6-data": tunnel_end(6), "public-ipv6": "fd00:1::\($i)"}}
    | [.[$families | splits(" ")] | select($network == "vxlan")] | add // {}
    | with_entries(.key |= "flannel.alpha.coreos.com/\(.)")'
}

# Where daemons find the way between pods, tells each of the nodes that exist now.
connect() {
  case $NETWORK in
    bgp) connect_by_bgp ;;
    wireguard) connect_by_wireguard ;;
  esac
}

route_pods() {
  local node=$1 j=$2
  [[ $NETWORK != bgp && $NETWORK != wireguard ]] || return 0
  ! has_family 4 || route_range "$node" 4 "$j" "10.244.$j.0/24" "198.51.100.$j"
  ! has_family 6 || route_range "$node" 6 "$j" "fd00:244:0:$j::/64" "fd00:1::$j"
}

route_range() {
  local node=$1 tunnel=vxlan$2 mac=02:00:00:00:0$2:$3 range=$4 address=$5
  if [[ $NETWORK == vxlan ]]; then
    net "$node" bridge fdb replace "$mac" dev "$tunnel" dst "$address"
    net "$node" ip neigh replace "${range%/*}" lladdr "$mac" dev "$tunnel" nud permanent
    net "$node" ip route replace "$range" via "${range%/*}" dev "$tunnel" onlink
  elif [[ $NETWORK == ipip ]]; then
    net "$node" ip route replace "$range" via "$address" dev tunl0 onlink
  else
    net "$node" ip route replace "$range" via "$address"
  fi
}

pod_mtu() {
  case $NETWORK in
    vxlan) if has_family 6; then echo 1430; else echo 1450; fi ;;
    wireguard) echo 1420 ;;
    ipip) echo 1480 ;;
    *) echo 1500 ;;
  esac
}

remove_namespace() {
  [[ -e /run/netns/$LAB-$1 ]] || return 0
  ip netns pids "$LAB-$1" | xargs -r kill -KILL 2>/dev/null || true
  ip netns del "$LAB-$1"
}
