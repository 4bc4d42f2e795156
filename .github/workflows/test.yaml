name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    container:
      # Debian, as root and with the right to make namespaces: what the lab needs.
      image: rust:1.95-bookworm
      options: --privileged --cgroupns=host --volume /var/tmp --volume /lib/modules:/lib/modules:ro
    steps:
      - uses: actions/checkout@v4
        with:
          # The tests build the last release, to upgrade from it.
          fetch-depth: 0
      - name: Prepare the container
        run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy rustfmt
          apt-get update -qq && apt-get install -y -qq kmod
          modprobe br_netfilter
      - run: make test
