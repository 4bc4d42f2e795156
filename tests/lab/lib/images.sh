# shellcheck shell=bash
# Images made of local files, since the lab can pull none, and the chart's installation.

import() { on "$1" ctr -n k8s.io images import - <"$2" >/dev/null; }

# Archives are kept for the nodes that join later.
load() {
  local node kept
  kept=$(mktemp "$STATE/images/XXXXXX.tar")
  cp "$1" "$kept"
  for node in $(nodes); do import "$node" "$kept"; done
}

import_all() { local archive; for archive in "$STATE"/images/*.tar; do import "$1" "$archive"; done; }

# One uncompressed layer in a Docker archive: several times quicker than an image builder.
pack() {
  local archive=$1 name=$2 rootfs=$3 work
  shift 3
  work=$(mktemp -d "$STATE/pack.XXXXXX")
  tar -C "$rootfs" -cf "$work/layer.tar" .
  jq -n --arg layer "sha256:$(openssl sha256 -r "$work/layer.tar" | cut -d' ' -f1)" \
    --arg arch "$(dpkg --print-architecture)" \
    '{architecture: $arch, os: "linux", config: {Env: ["PATH=/bin"], Entrypoint: $ARGS.positional},
      rootfs: {type: "layers", diff_ids: [$layer]}}' --args -- "$@" >"$work/config.json"
  jq -n --arg name "$name" '[{Config: "config.json", RepoTags: [$name], Layers: ["layer.tar"]}]' >"$work/manifest.json"
  tar -C "$work" -cf "$archive" manifest.json config.json layer.tar
  rm -r "$work"
}

image() {
  pack "$STATE/image.tar" "$@"
  load "$STATE/image.tar"
  rm "$STATE/image.tar"
}

pack_base_images() {
  local root=$STATE/rootfs applet
  mkdir -p "$root/busybox/bin" "$root/coredns"
  cp /bin/busybox "$root/busybox/bin"
  for applet in $(/bin/busybox --list | grep -vx busybox); do ln -s busybox "$root/busybox/bin/$applet"; done
  pack "$STATE/images/busybox.tar" localhost/busybox:lab "$root/busybox" /bin/sh -c 'trap exit TERM; sleep 999999 & wait'
  cp "$TOOLS/bin/coredns" "$root/coredns"
  pack "$STATE/images/coredns.tar" localhost/coredns:lab "$root/coredns" /coredns -conf /etc/coredns/Corefile
  rm -r "$root"
}

# The tag follows the binary, so deploying a new build rolls the pods and deploying the same one does not.
deploy() {
  local binary=$1 root=$STATE/rootfs tag library
  shift
  tag=$(openssl sha256 -r "$binary" | cut -c1-12)
  if ! grep -qsx "$tag" "$STATE/tags"; then
    mkdir -p "$root"
    strip -o "$root/nodenet" "$binary"
    for library in $(ldd "$binary" 2>/dev/null | grep -o '/[^ ]*'); do install -D "$library" "$root$library"; done
    image "localhost/nodenet:$tag" "$root" /nodenet
    rm -r "$root"
    echo "$tag" >>"$STATE/tags"
  fi
  net cp helm upgrade --install nodenet "${LAB_CHART:-$HERE/../../chart}" --namespace nodenet --create-namespace --reset-values \
    --set image.repository=localhost/nodenet,image.pullPolicy=Never --set-string "image.tag=$tag" "$@" >/dev/null
}
