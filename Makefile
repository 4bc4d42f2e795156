# `test`, `demo` and `scoreboard` need Linux and root, and install what else they need.

LAB_TOOLS ?= /opt/lab/k8s
LAB_LINTERS ?= /opt/lab/lint
export LAB_TOOLS LAB_LINTERS
export PATH := $(PATH):$(LAB_TOOLS)/bin:$(LAB_LINTERS)/bin:$(LAB_LINTERS)/deny/bin:/usr/sbin

# Found by their first line, so that a new script cannot escape the linter.
SOURCES = $(shell find . \( -name target -o -name corpus -o -name .git -o -name '.*_cache' \) -prune -o -type f -print)
SHELL_SCRIPTS = $(shell awk 'FNR == 1 && /^\#(!.*sh$$| shellcheck)/ { print FILENAME } { nextfile }' $(SOURCES))
LAB_PYTHON = $(wildcard tests/lab/*.py)

.NOTPARALLEL:
.PHONY: bench fuzz soak scale test setup lint plain-tests cluster-tests demo scoreboard snapshots
.PHONY: lint-monitoring chart-tests generate schema image

test: setup lint lint-monitoring plain-tests chart-tests cluster-tests

setup:
	tests/lab/setup

lint:
	cargo fmt --all --check
	cargo check --locked
	cargo clippy --locked --all-targets -- -D warnings
	cargo deny check licenses bans sources
	helm lint --strict chart
	shellcheck --external-sources --source-path=SCRIPTDIR $(SHELL_SCRIPTS)
	ruff check --no-cache --line-length 120 $(LAB_PYTHON)
	ruff format --no-cache --line-length 120 --check $(LAB_PYTHON)
	mypy --strict --cache-dir target/mypy $(LAB_PYTHON)

plain-tests:
	cargo test --locked
	cargo test --locked --lib -- --ignored real_plugin in_a_namespace
	cargo test --locked --test cli -- --ignored
	tests/install

cluster-tests:
	tests/lab/two-lanes

# The dashboards' source passes its linters, and the files made from it and from the alerts are current.
lint-monitoring:
	ruff check --no-cache --line-length 120 monitoring/dashboards
	ruff format --no-cache --line-length 120 --check monitoring/dashboards
	$(LAB_LINTERS)/bin/mypy --strict --cache-dir target/mypy monitoring/dashboards
	$(LAB_LINTERS)/bin/python -B monitoring/dashboards/generate.py target/dashboards
	diff -r target/dashboards chart/dashboards
	monitoring/render-rules | diff - monitoring/rules.yaml

chart-tests:
	cargo test --locked --test chart -- --ignored

generate: setup schema
	$(LAB_LINTERS)/bin/python -B monitoring/dashboards/generate.py chart/dashboards
	monitoring/render-rules >monitoring/rules.yaml

# Rewrites the chart's schema and the table in docs/settings.md from src/config and the list of findings.
schema:
	GENERATE=1 cargo test --locked -p nodenet --lib is_generated

image: setup
	tests/image/build target/image
	tests/image/run target/image

demo:
	tests/lab/setup --lab-only
	cargo build --locked
	tests/lab/demo $(or $(CARGO_TARGET_DIR),target)/debug/nodenet

scoreboard: setup
	tests/lab/scoreboard target/scoreboard

# Records the snapshots that tests/replay.rs replays.
snapshots: setup
	rm -rf tests/snapshots
	LAB_RECORD=tests/snapshots tests/lab/scoreboard target/scoreboard

# These take 10 to 30 minutes each. LAB_BINARY names a ready binary; otherwise one is built as the Dockerfile builds it.
bench scale soak: HOST = $(shell rustc --print host-tuple)
bench scale soak: setup
	test -n "$(LAB_BINARY)" || RUSTFLAGS="-C target-feature=+crt-static -C relocation-model=static" \
		cargo build --release --locked --bin nodenet --target $(HOST)
	LAB_BINARY=$(abspath $(or $(LAB_BINARY),$(or $(CARGO_TARGET_DIR),target)/$(HOST)/release/nodenet)) \
		cargo test --locked --test cluster -- --include-ignored $@::

fuzz:
	fuzz/run
