# shellcheck shell=bash
# The cluster's shape, its address plan, and running commands on its nodes.

TOOLS=${LAB_TOOLS:-/opt/lab/k8s}
export LAB=${LAB:-lab}
[[ $LAB =~ ^[a-z][a-z0-9-]*$ ]] || { echo "LAB must be lower-case letters, digits and dashes, not '$LAB'" >&2; exit 2; }
STATE=/var/tmp/nodenet-lab/$LAB
export PATH=$TOOLS/bin:$PATH:/usr/sbin KUBECONFIG=$STATE/admin.conf KUBECACHEDIR=$STATE/kube-cache
PATIENCE=$((240 * ${LAB_SLOWNESS:-1}))
unset HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy

: "${NODES:=cp w1}" "${FAMILIES:=4 6}" "${PROXY:=iptables}" "${NETWORK:=routes}" "${CNI:=bridge}" "${CNI_DATA_DIR:=}"
: "${DOMAIN:=cluster.local}" "${DNS_SERVICE:=kube-dns}" "${DNS_HOST:=10}" "${APISERVER_FLAGS:=}" "${API_ONLY:=}"
: "${DNS_CACHES:=}" "${API_BALANCER:=}"
# shellcheck source=/dev/null
[[ ! -e $STATE/shape ]] || source "$STATE/shape"

save_shape() {
  local name
  for name in FAMILIES PROXY NETWORK CNI CNI_DATA_DIR DOMAIN DNS_SERVICE DNS_HOST APISERVER_FLAGS API_ONLY \
    DNS_CACHES API_BALANCER; do
    printf '%s=%q\n' "$name" "${!name}"
  done >"$STATE/shape"
}

fail() { echo "$*" >&2; return 1; }

# The nodes that exist now.
nodes() { local dir; for dir in "$STATE"/{cp,w?}; do [[ ! -d $dir ]] || echo "${dir##*/}"; done; }

# cp is 10, w1 is 11. Node N has 198.51.100.N and fd00:1::N; its pods have 10.244.N.0/24 and fd00:244:0:N::/64.
number() { if [[ $1 == cp ]]; then echo 10; else echo "1${1#w}"; fi; }

has_family() { [[ $FAMILIES == *$1* ]]; }

# Of an IPv4 and an IPv6 value, those of the cluster's families, comma-separated.
each() {
  local family values=()
  for family in $FAMILIES; do values+=("${@:family / 2 - 1:1}"); done
  (IFS=,; echo "${values[*]}")
}
first() { each "$@" | cut -d, -f1; }
json_list() { jq -cn --arg list "$1" '$list | split(",")'; }

wait_for() {
  local what=$1 deadline=$((SECONDS + PATIENCE))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "timed out waiting for $what" || return
    sleep 0.3
  done
}

net() { nsenter --net="/run/netns/$LAB-$1" "${@:2}"; }
kube() { net cp kubectl "$@"; }

on() (
  local dir=$STATE/$1
  # Under cgroup v2 a process may only manage the groups of a namespace that it is inside.
  [[ ! -e $dir/cgroup-v2 ]] || echo $BASHPID >"$(<"$dir/cgroup-v2")/init/cgroup.procs"
  exec nsenter -t "$(<"$dir/pid")" -n -m -p -u -C --wd="$PWD" "${@:2}"
)

start() { on "$1" setsid -f bash "$STATE/$1/$2.sh" "${@:3}" </dev/null >>"$STATE/$1/$2.log" 2>&1; }
signal() { on "$1" bash -c "kill -s $3 $(<"$STATE/$1/$2.pid")"; }
has_ended() { ! signal "$1" "$2" 0; }

stop() {
  signal "$1" "$2" KILL 2>/dev/null || return 0
  wait_for "$2 on $1 to stop" has_ended "$1" "$2"
}

daemon() {
  local node=$1 name=$2
  shift 2
  # Go programs spend much of their idle time collecting garbage; memory is the cheaper of the two here.
  echo "echo \$\$ >$STATE/$node/$name.pid; GOGC=300 exec ${*@Q} \"\$@\"" >"$STATE/$node/$name.sh"
  [[ $name == "${WITHOUT:-}" ]] || start "$node" "$name"
}
