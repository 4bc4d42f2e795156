# shellcheck shell=bash
# HAProxy in front of the API server on each of the first nodes, and an address that keepalived moves among them.

FLOATING_ADDRESS=198.51.100.100

# What kubelet and kube-proxy log in with. kubectl keeps the server's own address, and so works through a fault.
nodes_kubeconfig() { if [[ -n $API_BALANCER ]]; then echo "$STATE/balanced.conf"; else echo "$KUBECONFIG"; fi; }

start_api_balancer() {
  local node
  [[ -n $API_BALANCER ]] || return 0
  sed "s|server: .*|server: https://$FLOATING_ADDRESS:8443|" "$KUBECONFIG" >"$(nodes_kubeconfig)"
  for node in $(nodes); do start_haproxy "$node"; start_keepalived "$node"; done
  wait_for "the floating address" kube --kubeconfig "$(nodes_kubeconfig)" --request-timeout 2s get --raw /readyz
}

start_haproxy() {
  cat >"$STATE/$1/haproxy.cfg" <<END
global
  maxconn 500
  nbthread 1
defaults
  mode tcp
  timeout connect 5s
  timeout client 1h
  timeout server 1h
listen api
  bind :8443
  server cp 198.51.100.10:6443 check
END
  daemon "$1" haproxy haproxy -db -f "$STATE/$1/haproxy.cfg"
}

# The last node is the first choice, so that the address starts away from the API server.
start_keepalived() {
  cat >"$STATE/$1/keepalived.conf" <<END
global_defs {
  max_auto_priority -1
}
vrrp_instance api {
  interface eth0
  virtual_router_id 51
  priority $(($(number "$1") * 10))
  virtual_ipaddress {
    $FLOATING_ADDRESS/24
  }
}
END
  daemon "$1" keepalived keepalived --vrrp --dont-fork --dont-respawn --log-console --no-syslog \
    --use-file "$STATE/$1/keepalived.conf"
}
