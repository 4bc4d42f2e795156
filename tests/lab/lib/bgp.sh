# shellcheck shell=bash
# Routes between pods, learnt over a full mesh of BGP sessions as Calico arranges it. `birdc` works on each node.

# A node announces its ranges, and discards what is sent to an address in them that no pod has.
bird_family() {
  local node=$1 family=$2 range=$3 prefix=$4 peer
  cat <<END
protocol static own$family { ipv$family; route $range blackhole; }
protocol kernel kernel$family { ipv$family { import none; export all; }; persist; graceful restart; scan time 2; }
END
  for peer in $(nodes); do
    [[ $peer == "$node" ]] || cat <<END
protocol bgp ${peer}_$family {
  local $prefix$(number "$node") as 64512; neighbor $prefix$(number "$peer") as 64512; direct;
  graceful restart; connect delay time 1; connect retry time 2; error wait time 1, 2;
  ipv$family { import all; export where proto = "own$family"; };
}
END
  done
}

configure_bgp() {
  local node=$1 i config=$STATE/$1/bird.conf
  i=$(number "$node")
  {
    echo "router id 198.51.100.$i; log stderr all; protocol device {}"
    ! has_family 4 || bird_family "$node" 4 "10.244.$i.0/24" 198.51.100.
    ! has_family 6 || bird_family "$node" 6 "fd00:244:0:$i::/64" fd00:1::
  } >"$config"
  if [[ ! -e $STATE/$node/bird.sh ]]; then
    on "$node" mkdir -p /run/bird
    daemon "$node" bird bird -f -c "$config"
  fi
  wait_for "BIRD on $node" on "$node" birdc configure
}

has_learnt_routes() {
  local peer
  for peer in $(nodes); do
    ! has_family 4 || net "$1" ip -4 route show proto bird | grep -F "10.244.$(number "$peer").0/24" || return
    ! has_family 6 || net "$1" ip -6 route show proto bird | grep -F "fd00:244:0:$(number "$peer")::/64" || return
  done
}

connect_by_bgp() {
  local node
  for node in $(nodes); do configure_bgp "$node"; done
  for node in $(nodes); do wait_for "the routes of $node" has_learnt_routes "$node"; done
}
