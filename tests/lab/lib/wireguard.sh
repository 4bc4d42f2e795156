# shellcheck shell=bash
# An overlay through wireguard-go, laid out as flannel does it: one link, wg0, and one route for all pods.

# A node's own addresses are allowed too, because nothing masquerades what pods send to them.
wireguard_peer() {
  local i
  i=$(number "$1")
  cat <<END
[Peer]
PublicKey = $(wg pubkey <"$STATE/$1/wireguard.key")
Endpoint = $(first "198.51.100.$i" "[fd00:1::$i]"):51820
AllowedIPs = $(each "10.244.$i.0/24,198.51.100.$i/32" "fd00:244:0:$i::/64,fd00:1::$i/128")
END
}

configure_wireguard() {
  local node=$1 i peer config=$STATE/$1/wireguard.conf
  i=$(number "$node")
  {
    printf '[Interface]\nListenPort = 51820\nPrivateKey = %s\n' "$(<"$STATE/$node/wireguard.key")"
    for peer in $(nodes); do [[ $peer == "$node" ]] || wireguard_peer "$peer"; done
  } >"$config"
  [[ -e $STATE/$node/wireguard.sh ]] || daemon "$node" wireguard wireguard-go --foreground wg0
  wait_for "wireguard-go on $node" on "$node" wg syncconf wg0 "$config"
  {
    echo "link set wg0 mtu $(pod_mtu) up"
    ! has_family 4 || printf '%s dev wg0\n' "addr replace 10.244.$i.0/32" "route replace 10.244.0.0/16"
    ! has_family 6 || printf '%s dev wg0\n' "addr replace fd00:244:0:$i::/128" "route replace fd00:244::/56"
  } | net "$node" ip -batch -
}

connect_by_wireguard() {
  local node
  for node in $(nodes); do
    [[ -e $STATE/$node/wireguard.key ]] || (umask 077; wg genkey >"$STATE/$node/wireguard.key")
  done
  for node in $(nodes); do configure_wireguard "$node"; done
}

# Agents that meet send at the same moment, and two handshakes that cross can cost the tunnel its first seconds.
# So a new node greets the others first.
greet_by_wireguard() {
  wait_for "the handshakes of $1" has_greeted "$1"
}

has_greeted() {
  local peer i
  for peer in $(nodes); do
    i=$(number "$peer")
    [[ $peer == "$1" ]] || net "$1" bash -c "echo >/dev/udp/$(first "10.244.$i.0" "fd00:244:0:$i::")/9"
  done
  on "$1" wg show wg0 latest-handshakes | awk '$2 == 0 { exit 1 }'
}
