#!/usr/bin/env bash
# The network of the scale test. The agent's node is w1; w2 answers for every other node and pod.
#
#   network.sh CLUSTER_SCRIPT BINARY FOLDER    FOLDER holds the pods' resolv.conf
set -euo pipefail
cluster=$1 binary=$2 folder=$3
state=$("$cluster" state)

"$cluster" on w2 nft -f - <<END
table inet scale {
  set gone4 { type ipv4_addr; }
  set gone6 { type ipv6_addr; }
  counter dns {}
  chain replaced {
    type filter hook prerouting priority raw
    ip daddr @gone4 drop
    ip6 daddr @gone6 drop
    udp dport 53 counter name dns
    tcp dport 53 tcp flags psh counter name dns
  }
  chain everyone {
    type nat hook prerouting priority dstnat
    ip daddr { 10.64.0.0/16, 10.128.0.0/11 } dnat ip to 198.51.100.12
    ip6 daddr { fd00:64::/64, fd00:245:1::/48 } dnat ip6 to fd00:1::12
  }
}
END
cat >"$folder/cluster.local.zone" <<END
cluster.local. 5 IN SOA ns.dns.cluster.local. hostmaster.cluster.local. 1 7200 1800 86400 5
kubernetes.default.svc.cluster.local. 5 IN A 10.96.0.1
END
cat >"$folder/Corefile" <<END
cluster.local {
  file $folder/cluster.local.zone
}
1.0.96.10.in-addr.arpa {
  template IN PTR {
    answer "{{ .Name }} 5 IN PTR kubernetes.default.svc.cluster.local."
  }
}
. {
  forward . 198.51.100.1
}
END
"$cluster" upstream start
"$cluster" daemon w2 coredns coredns -conf "$folder/Corefile"
"$cluster" daemon w2 responder "$binary" canary
for node in cp w2; do "$cluster" on "$node" ip route add 10.245.0.0/23 via 198.51.100.11; done
"$cluster" net switch ip route add 10.245.0.0/23 via 198.51.100.11

# kube-proxy reaches the API over IPv6, so that all that w1 gets from it over IPv4 is nodenet's.
sed 's|server: .*|server: https://[fd00:1::10]:6443\n    tls-server-name: kubernetes|' "$state/admin.conf" >"$folder/proxy.conf"
"$cluster" daemon w1 kube-proxy kube-proxy --kubeconfig "$folder/proxy.conf" --oom-score-adj 0 \
  --cluster-cidr 10.128.0.0/9,fd00:244::/31 --conntrack-max-per-core 0
"$cluster" on w1 nft -f - <<END
table inet scale {
  counter api {}
  counter handshakes {}
  chain received {
    type filter hook prerouting priority raw
    ip saddr 198.51.100.10 tcp sport 6443 counter name api
  }
  chain sent {
    type filter hook postrouting priority 200
    ip daddr 198.51.100.10 tcp dport 6443 @ih,0,16 0x1603 counter name handshakes
  }
}
END

"$cluster" on w1 bash -euo pipefail <<'END'
mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/10-lab.conf <<CONFIG
{"cniVersion": "1.0.0", "name": "lab", "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
 "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.245.0.0/23"}], [{"subnet": "fd00:244:0:11::/64"}]]}}
CONFIG
ip netns add canary
ip -n canary link set lo up
CNI_COMMAND=ADD CNI_CONTAINERID=canary CNI_NETNS=/run/netns/canary CNI_IFNAME=eth0 CNI_PATH=/run/cni-plugins \
  /run/cni-plugins/bridge </etc/cni/net.d/10-lab.conf >/dev/null
END
"$cluster" daemon w1 canary nsenter --net=/run/netns/canary setpriv --reuid 65532 --regid 65532 --clear-groups \
  env "NODENET_RESOLV_CONF=$folder/resolv.conf" "$binary" canary
