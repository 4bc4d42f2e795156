# shellcheck shell=bash
# The control plane, each node's daemons, and cluster DNS.

dns_addresses() { each "10.96.0.$DNS_HOST" "fd00:96::$(printf %x "$DNS_HOST")"; }

start_api_server() {
  local pki=$STATE/pki api services phase flags
  api=$(first 198.51.100.10 fd00:1::10) services=$(each 10.96.0.0/16 fd00:96::/112)
  daemon cp etcd etcd --data-dir /run/etcd --unsafe-no-fsync --heartbeat-interval 500 --election-timeout 2500
  cat >"$STATE/kubeadm.yaml" <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "$api"}
nodeRegistration: {name: cp, criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short | grep -o '^v[0-9.]*')
certificatesDir: $pki
apiServer: {certSANs: [${API_BALANCER:+$FLOATING_ADDRESS}]}
encryptionAlgorithm: ECDSA-P256
networking: {serviceSubnet: "$services", dnsDomain: $DOMAIN}
END
  for phase in "certs all" "kubeconfig super-admin --kubeconfig-dir $STATE"; do
    # shellcheck disable=SC2086 # a phase is several words
    net cp kubeadm init phase $phase --config "$STATE/kubeadm.yaml" >>"$STATE/kubeadm.log"
  done
  mv "$STATE/super-admin.conf" "$KUBECONFIG"
  read -ra flags <<<"$APISERVER_FLAGS"
  daemon cp apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$api" --bind-address :: \
    --service-cluster-ip-range "$services" --authorization-mode Node,RBAC --allow-privileged --profiling=false \
    --client-ca-file "$pki/ca.crt" --tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key" \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$pki/sa.pub" \
    --service-account-signing-key-file "$pki/sa.key" --kubelet-preferred-address-types InternalIP \
    --kubelet-client-certificate "$pki/apiserver-kubelet-client.crt" \
    --kubelet-client-key "$pki/apiserver-kubelet-client.key" "${flags[@]}"
}

api_server_is_ready() {
  net cp curl -fsS -m 5 --cacert "$STATE/pki/ca.crt" --cert "$STATE/pki/apiserver-kubelet-client.crt" \
    --key "$STATE/pki/apiserver-kubelet-client.key" "https://$(first 198.51.100.10 '[fd00:1::10]'):6443/readyz"
}

# Only the controllers that the tests need: each of the others costs start-up time and idle watches.
start_controllers() {
  local controllers=daemonset,deployment,replicaset,job,endpointslice,endpointslicemirroring,garbagecollector,namespace
  controllers+=,nodelifecycle,podgc,root-ca-cert-publisher,serviceaccount,serviceaccount-token,taint-eviction-controller
  controllers+=,clusterrole-aggregation,service-cidr-controller,ttl-after-finished,resourcequota
  daemon cp controller-manager kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --controllers "$controllers" --root-ca-file "$STATE/pki/ca.crt" --flex-volume-plugin-dir /run/flex \
    --service-account-private-key-file "$STATE/pki/sa.key"
  daemon cp scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
}

write_cni_config() {
  mkdir -p "$STATE/$1/etc/cni/net.d"
  jq -n --arg type "$CNI" --arg data "$CNI_DATA_DIR" --argjson ranges "$2" --argjson mtu "$(pod_mtu)" '
    {type: "host-local", ranges: $ranges | map([{subnet: .}])} + if $data == "" then {} else {dataDir: $data} end
    | if $type == "bridge" then {bridge: "cni0", isDefaultGateway: true, hairpinMode: true, ipam: .}
      elif $type == "routed" then {ipam: (. + {type: "routed-ipam"})}
      else {ipam: (. + {routes: $ranges | map({dst: (if test(":") then "::/0" else "0.0.0.0/0" end)})})} end
    | {cniVersion: "1.0.0", name: "lab", plugins: [{type: $type, mtu: $mtu} + .]}' \
    >"$STATE/$1/etc/cni/net.d/10-lab.conflist"
}

start_containerd() {
  cat >"$STATE/$1/containerd.toml" <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:lab"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
disable_apparmor = true
stats_collect_period = 600
cni.bin_dir = "/run/cni-plugins"
registry.config_path = "/etc/containerd/certs.d"
[plugins."io.containerd.internal.v1.opt"]
path = "/run/containerd-opt"
END
  daemon "$1" containerd containerd --config "$STATE/$1/containerd.toml"
  wait_for "containerd on $1" on "$1" ctr version
}

register() {
  local node=$1 i ranges taints='[]'
  i=$(number "$node")
  ranges=$(json_list "${POD_CIDRS:-$(each "10.244.$i.0/24" "fd00:244:0:$i::/64")}")
  if [[ ${POD_CIDRS:-} == none ]]; then ranges='[]'; else write_cni_config "$node" "$ranges"; fi
  [[ $node != cp ]] || taints='[{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]'
  kube create --validate=false -f - >/dev/null <<END
{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "$node", "annotations": $(tunnel_annotations "$i")},
 "spec": {"podCIDRs": $ranges, "podCIDR": $(jq first <<<"$ranges"), "taints": $taints}}
END
  cat >"$STATE/$node/kubelet.json" <<END
{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
 "clusterDNS": ["$(pods_nameserver "$node")"], "clusterDomain": "$DOMAIN",
 "authentication": {"x509": {"clientCAFile": "$STATE/pki/ca.crt"}}, "authorization": {"mode": "AlwaysAllow"},
 "cgroupDriver": "cgroupfs", "failSwapOn": false, "failCgroupV1": false, "oomScoreAdj": 0,
 "volumePluginDir": "/run/flex", "localStorageCapacityIsolation": false, "volumeStatsAggPeriod": "-1s",
 "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"}, "imageGCHighThresholdPercent": 100}
END
  start_dns_cache "$node"
  daemon "$node" kubelet kubelet --config "$STATE/$node/kubelet.json" --kubeconfig "$(nodes_kubeconfig)" \
    --housekeeping-interval 60s --node-ip "$(each "198.51.100.$i" "fd00:1::$i")"
  daemon "$node" kube-proxy kube-proxy --kubeconfig "$(nodes_kubeconfig)" --proxy-mode "$PROXY" --oom-score-adj 0 \
    --cluster-cidr "$(each 10.244.0.0/16 fd00:244::/56)" --conntrack-max-per-core 0
}

# With two workers the replicas run there, so that the workers depend on cp for nothing but the API.
install_dns() {
  local node tolerated=node-role.kubernetes.io/control-plane
  (($(nodes | wc -l) < 3)) || tolerated=none
  sed -e "s/DNS_ADDRESSES/$(json_list "$(dns_addresses)")/; s/DNS_ADDRESS/$(dns_addresses | cut -d, -f1)/" \
    -e "s/DNS_SERVICE/$DNS_SERVICE/; s/DOMAIN/$DOMAIN/; s|TOLERATED|$tolerated|" \
    "$HERE/coredns.yaml" >"$STATE/coredns.yaml"
  kube apply --validate=false -f "$STATE/coredns.yaml" >/dev/null
  kube -n kube-system rollout status deployment/coredns --timeout "${PATIENCE}s" >/dev/null
  for node in $(nodes); do wait_for "cluster DNS on $node" resolves_on "$node"; done
}

resolves_on() { net "$1" dig +tries=1 +time=1 "@$(dns_addresses | cut -d, -f1)" "kubernetes.default.svc.$DOMAIN"; }
