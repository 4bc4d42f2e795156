# shellcheck shell=bash
# Installing packages from Debian and conda-forge.

is_installed() {
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]] ||
    # Docker's own package brings these two, and installing Debian's would remove it.
    { [[ $1 == containerd || $1 == runc ]] && command -v "$1" >/dev/null; }
}

# Debian starts a server as it installs it, and again at each boot. The lab starts its own.
apt_install() (
  local package missing=() policy=/usr/sbin/policy-rc.d
  for package in "$@"; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  echo "installing ${missing[*]}"
  if [[ ! -e $policy ]]; then
    trap 'rm -f /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod +x "$policy"
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -y -qq --no-install-recommends \
    "${missing[@]}" >/dev/null
  [[ -d /run/systemd/system ]] || return 0
  for package in "${missing[@]}"; do
    [[ ! $package =~ ^(prometheus.*|containerd|haproxy|keepalived|unbound)$ ]] || systemctl disable --now "$package"
    [[ $package != bird2 ]] || systemctl disable --now bird
  done
)

conda_install() {
  local prefix=$1 venv
  shift
  echo "installing $* from conda-forge"
  if command -v micromamba >/dev/null; then
    micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "$@"
    return
  fi
  apt_install python3-venv
  venv=$(mktemp -d)
  python3 -m venv "$venv"
  "$venv/bin/pip" install -q py-rattler
  "$venv/bin/python" "$(dirname "${BASH_SOURCE[0]}")/../conda_install.py" "$prefix" "$@"
  rm -r "$venv"
}
