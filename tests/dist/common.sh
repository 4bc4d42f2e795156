# shellcheck shell=bash
# The release under test is made for a registry on the lab's switch.

REGISTRY=198.51.100.1:5000
export IMAGE=$REGISTRY/team/nodenet DIST=${CARGO_TARGET_DIR:-target}/dist-test
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/../../release/common.sh"
source tests/lab/lib/packages.sh

SCRATCH=$WORK/test
mkdir -p "$SCRATCH"
export SIGNING_KEY=$SCRATCH/signing.key COSIGN_PASSWORD=test

say() { printf '\n== %s\n' "$*"; }

unpack() {
  mkdir -p "$SCRATCH/$1"
  tar -C "$SCRATCH/$1" -xzf "$DIST/$(archive_of "$1")"
}
