# shellcheck shell=bash disable=SC2034 # the scripts beside this one use these
# What every step of a release needs to know. docs/dev/releasing.md describes the variables.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

TOOLS=${RELEASE_TOOLS:-/opt/lab/release}
export PATH=$TOOLS/bin:$TOOLS/zigbuild/bin:$PATH

VERSION=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
IMAGE=${IMAGE:-nodenet}
DIST=$(realpath -m "${DIST:-target/dist}")
WORK=$(realpath -m "${CARGO_TARGET_DIR:-target}/dist-work")
# Under a name of its own: Bash does not pass an array on to the next script.
read -ra BUILT_PLATFORMS <<<"${PLATFORMS:-linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64}"

# Every date in a release is its commit's.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)} TZ=UTC LC_ALL=C
CREATED=$(date -d "@$SOURCE_DATE_EPOCH" +%FT%TZ)

fail() { echo "$*" >&2; exit 1; }

sha256() { sha256sum "$1" | cut -d' ' -f1; }

program_of() { if [[ $1 == windows-* ]]; then echo nodenet.exe; else echo nodenet; fi; }

archive_of() { echo "nodenet-$VERSION-$1.tar.gz"; }

# The same files give the same bytes, whoever packs them and when.
steady_tar() {
  tar --create --format=ustar --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner \
    --mode=u=rwX,go=rX "$@"
}

# The same format as gzip's, and 3% smaller.
steady_gzip() { libdeflate-gzip -12; }
