# shellcheck shell=bash
# A node as a machine: its own process 1, folders and cgroups.

has_cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

delegate_controllers() {
  sed 's/[a-z_]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
}

# Each node has cgroups of its own, so two kubelets never see each other's pods.
enter_cgroups() {
  local node=$1 hierarchy path group file
  if has_cgroup_v2; then
    # A v2 group with processes cannot hand controllers down, so the node's goes beside the caller's.
    grep -qw memory /sys/fs/cgroup/cgroup.subtree_control || delegate_controllers
    group=/sys/fs/cgroup/nodenet-$LAB-$node
    mkdir -p "$group"
    echo "$group" | tee "$STATE/$node/cgroup-v2" >"$STATE/$node/cgroups"
    echo $BASHPID >"$group/cgroup.procs"
    return
  fi
  while IFS=: read -r _ hierarchy path; do
    [[ -n $hierarchy ]] || continue
    group=/sys/fs/cgroup/${hierarchy#name=}$path/nodenet-$LAB-$node
    mkdir -p "$group"
    echo "$group" >>"$STATE/$node/cgroups"
    [[ $hierarchy != cpuset ]] || for file in cpus mems; do cat "$group/../cpuset.$file" >"$group/cpuset.$file"; done
    echo $BASHPID >"$group/cgroup.procs"
  done <<<"$(</proc/self/cgroup)"
}

mount_cgroups() {
  local dir=$1 hierarchy
  mount -t sysfs sysfs /sys
  if [[ -e $dir/cgroup-v2 ]]; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    return
  fi
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ hierarchy _; do
    [[ -n $hierarchy ]] || continue
    mkdir "/sys/fs/cgroup/${hierarchy#name=}"
    mount -t cgroup -o "${hierarchy/name=/none,name=}" cgroup "/sys/fs/cgroup/${hierarchy#name=}"
  done <<<"$(</proc/self/cgroup)"
}

# Empties the node's top v2 group into "init", so that kubelet can make groups beside that.
delegate_cgroup_v2() {
  local group=$1 pid
  mkdir -p "$group/init"
  for pid in $(<"$group/cgroup.procs"); do echo "$pid" 2>/dev/null >"$group/init/cgroup.procs" || true; done
  sed 's/[a-z_]\+/+&/g' "$group/cgroup.controllers" >"$group/cgroup.subtree_control"
}

# What the node writes under /etc, /var/lib, /var/log, /dev/shm and /run never reaches this machine's own folders.
mount_folders() {
  local dir=$1 path layer
  mount -t tmpfs tmpfs /run
  mount -t tmpfs -o mode=1777 tmpfs /dev/shm
  for path in etc var/lib; do
    layer=/run/layers/$path
    mkdir -p "$layer"/{upper,work}
    mount -t overlay -o "lowerdir=/$path,upperdir=$layer/upper,workdir=$layer/work" overlay "/$path"
  done
  for path in var/lib/kubelet var/lib/cni var/lib/containerd var/log etc/cni; do
    mkdir -p "$dir/$path" "/$path"
    mount --bind "$dir/$path" "/$path"
  done
  rm -f /etc/resolv.conf
  printf 'nameserver %s\nsearch corp.example\n' "$(first 198.51.100.1 fd00:1::1)" >/etc/resolv.conf
  if [[ $CNI == routed ]]; then
    mkdir /run/cni-plugins
    ln -s "$TOOLS"/lib/cni/* /run/cni-plugins
    ln -s "$HERE/routed-cni" /run/cni-plugins/routed
  else
    ln -s "$TOOLS/lib/cni" /run/cni-plugins
  fi
}

# Kubelet writes these at start. They are machine-wide, so it gets copies.
shield_kernel_settings() {
  local path
  for path in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    cat "/proc/sys/$path" >"$1/sysctl-${path##*/}"
    mount --bind "$1/sysctl-${path##*/}" "/proc/sys/$path"
  done
}

# Runs as process 1 of a node.
node_init() {
  local dir=$STATE/$1
  hostname "$1"
  mount --make-rshared /
  mount_folders "$dir"
  shield_kernel_settings "$dir"
  mount_cgroups "$dir"
  touch "$dir/started"
  while sleep 3600; do :; done
}

power_on() {
  local node=$1 dir=$STATE/$1
  mkdir -p "$dir"
  plug_in "$node"
  (
    enter_cgroups "$node"
    echo $BASHPID >"$dir/parent"
    exec setsid nsenter --net="/run/netns/$LAB-$node" unshare -m -u -C -p -f --kill-child --mount-proc \
      "$SELF" node-init "$node"
  ) </dev/null >"$dir/init.log" 2>&1 &
  wait_for "node $node" test -e "$dir/started"
  pgrep -P "$(<"$dir/parent")" >"$dir/pid"
  [[ ! -e $dir/cgroup-v2 ]] || wait_for "the cgroups of $node" delegate_cgroup_v2 "$(<"$dir/cgroup-v2")"
}

runs_with() { grep -qaF -- "$2" "/proc/$1/cmdline" 2>/dev/null; }
runs_without() { ! runs_with "$@"; }

# Kills a process only if its command line still shows that it is the one that was started.
end_process() {
  runs_with "$1" "$2" || return 0
  kill -KILL "$1"
  wait_for "process $1 to end" runs_without "$1" "$2"
}

remove_cgroups() {
  local group
  while read -r group; do [[ ! -d $group ]] || find "$group" -depth -type d -delete || return; done <"$1"
}

# Ending a node's process 1 ends everything on the node.
power_off() {
  local node=$1 dir=$STATE/$1
  [[ ! -s $dir/pid ]] || end_process "$(<"$dir/pid")" node-init
  net switch ip link del "$node" 2>/dev/null || true
  remove_namespace "$node"
  [[ ! -e $dir/cgroups ]] || wait_for "the cgroups of $node to empty" remove_cgroups "$dir/cgroups"
  rm -rf "$dir"
}
