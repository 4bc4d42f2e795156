# shellcheck shell=bash
# A DNS cache on each node, which pods are given as their nameserver. Both kinds serve expired answers.

# The nodes take the programs of DNS_CACHES in turn.
cache_program() {
  local programs
  read -ra programs <<<"$DNS_CACHES"
  echo "${programs[($(number "$1") - 10) % ${#programs[@]}]}"
}

pods_nameserver() {
  if [[ -z $DNS_CACHES ]]; then
    dns_addresses | cut -d, -f1
  elif [[ $(cache_program "$1") == unbound ]]; then
    echo 169.254.20.10
  else
    echo "198.51.100.$(number "$1")"
  fi
}

start_dns_cache() { [[ -z $DNS_CACHES ]] || "start_$(cache_program "$1")" "$1" "$(pods_nameserver "$1")"; }

# On the node's own address. It sends every name to cluster DNS.
start_dnsmasq() {
  on "$1" tee /etc/dns-cache.conf >/dev/null <<END
listen-address=$2
bind-interfaces
no-hosts
no-resolv
server=10.96.0.$DNS_HOST
use-stale-cache=0
END
  daemon "$1" dns-cache dnsmasq --keep-in-foreground --log-facility=- --conf-file=/etc/dns-cache.conf
}

# On a link-local address. It sends only the cluster's names to cluster DNS, and the rest to the site's resolver.
start_unbound() {
  net "$1" ip address replace "$2/32" dev lo
  on "$1" tee /etc/dns-cache.conf >/dev/null <<END
server:
  interface: $2
  access-control: 0.0.0.0/0 allow
  chroot: ""
  use-syslog: no
  module-config: iterator
  local-zone: 10.in-addr.arpa. nodefault
  serve-expired: yes
  # Or it would shun a server for 15 minutes after an outage.
  infra-host-ttl: 5
forward-zone:
  name: $DOMAIN
  forward-addr: 10.96.0.$DNS_HOST
forward-zone:
  name: 10.in-addr.arpa
  forward-addr: 10.96.0.$DNS_HOST
forward-zone:
  name: .
  forward-addr: 198.51.100.1
END
  daemon "$1" dns-cache unbound -d -p -c /etc/dns-cache.conf
}
