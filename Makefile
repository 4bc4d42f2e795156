# Most of these need Debian or Ubuntu and root, and install what else they need.

LAB_TOOLS ?= /opt/lab/k8s
LAB_LINTERS ?= /opt/lab/lint
export LAB_TOOLS LAB_LINTERS
export PATH := $(PATH):$(LAB_TOOLS)/bin:$(LAB_LINTERS)/bin:$(LAB_LINTERS)/deny/bin:/usr/sbin

# Found by their first line, so that a new script cannot escape the linter.
SOURCES = $(shell find . \( -name target -o -name corpus -o -name .git -o -name '.*_cache' \) -prune -o -type f -print)
SHELL_SCRIPTS = $(shell awk 'FNR == 1 && /^\#(!.*sh$$| shellcheck)/ { print FILENAME } { nextfile }' $(SOURCES))
LAB_PYTHON = $(wildcard tests/lab/*.py tests/vm/*.py)

TARGET = $(or $(CARGO_TARGET_DIR),target)
HOST = $(shell rustc --print host-tuple)
STATIC_BINARY = $(abspath $(or $(LAB_BINARY),$(TARGET)/$(HOST)/dist/nodenet))

.NOTPARALLEL:
.PHONY: bench fuzz soak scale test setup lint plain-tests cluster-tests demo scoreboard snapshots
.PHONY: simulator rendered rule-coverage lint-monitoring chart-tests generate schema image dist publish dist-test vm-test static-binary

test: setup lint lint-monitoring plain-tests simulator rule-coverage chart-tests cluster-tests

setup:
	tests/lab/setup

lint:
	cargo fmt --all --check
	cargo check --locked
	cargo clippy --locked --all-targets -- -D warnings
	cargo deny check licenses bans sources
	helm lint --strict chart
	$(LAB_LINTERS)/actions/bin/actionlint .github/workflows/*.yaml
	shellcheck --external-sources --source-path=SCRIPTDIR $(SHELL_SCRIPTS)
	ruff check --no-cache --line-length 120 $(LAB_PYTHON)
	ruff format --no-cache --line-length 120 --check $(LAB_PYTHON)
	mypy --strict --cache-dir target/mypy $(LAB_PYTHON)
	cd crates/render/src/page && $(LAB_LINTERS)/script/bin/biome check --error-on-warnings
	$(LAB_LINTERS)/script/bin/node $(LAB_LINTERS)/script/lib/node_modules/typescript/bin/tsc --noEmit --strict \
		--allowJs --checkJs --target es2022 --moduleDetection force crates/render/src/page/*.js

plain-tests:
	cargo test --locked
	cargo test --locked --lib -- --ignored real_plugin in_a_namespace another_user
	cargo test --locked --test cli -- --ignored
	tests/install

simulator:
	cargo test --locked --profile simulator -p nodenet-sim --test properties

# Rewrites what tests/replay.rs holds each replay's text against. Read `git diff` before you commit it.
rendered:
	cargo test --locked --test replay --no-run
	rm -f tests/rendered/*
	INSTA_UPDATE=always INSTA_OUTPUT=none cargo test --locked --test replay -- --quiet rendered/

rule-coverage:
	tests/rule-coverage

cluster-tests:
	tests/lab/two-lanes

# The dashboards' source passes its linters, and the files made from it and from the alerts are current.
lint-monitoring:
	ruff check --no-cache --line-length 120 monitoring
	ruff format --no-cache --line-length 120 --check monitoring
	$(LAB_LINTERS)/bin/mypy --strict --cache-dir target/mypy monitoring/dashboards monitoring/write_alerts.py
	$(LAB_LINTERS)/bin/python -B monitoring/dashboards/generate.py target/dashboards
	diff -r target/dashboards chart/dashboards
	$(LAB_LINTERS)/bin/python -B monitoring/write_alerts.py | diff - chart/alerts.yaml
	monitoring/render-rules | diff - monitoring/rules.yaml

chart-tests:
	cargo test --locked --test chart -- --ignored

# The reference lists the alerts, and the dashboards read the reference.
generate: setup
	mkdir -p target
	$(LAB_LINTERS)/bin/python -B monitoring/write_alerts.py >target/alerts.yaml && mv target/alerts.yaml chart/
	$(MAKE) schema
	$(LAB_LINTERS)/bin/python -B monitoring/dashboards/generate.py chart/dashboards
	monitoring/render-rules >monitoring/rules.yaml

# Rewrites the table of flags, the chart's schema and the generated lists in docs/reference.
schema:
	GENERATE=1 cargo test --locked --lib is_generated

image: setup
	tests/image/build target/image
	tests/image/run target/image

demo:
	cargo build --locked
	@if tests/lab/can-run && tests/lab/setup --lab-only; then show=demo; else show=replay; fi; \
		tests/lab/$$show $(TARGET)/debug/nodenet

dist:
	release/setup
	release/dist

publish:
	release/publish

# Builds a release, checks its files, and installs, upgrades and removes it on the lab.
dist-test: setup
	release/setup
	tests/dist/files
	tests/dist/on-the-lab
	tests/dist/twice

vm-test: static-binary
	tests/vm/setup
	tests/vm/boot $(TARGET)/vm tests/vm/trials $(STATIC_BINARY) $(TRIALS)

scoreboard: setup
	tests/lab/scoreboard target/scoreboard

# Records the snapshots that tests/replay.rs replays.
# The group `vm` stays: only `make vm-test` can record it.
snapshots: setup
	rm -rf $(filter-out %/vm,$(wildcard tests/snapshots/*))
	LAB_RECORD=tests/snapshots tests/lab/scoreboard target/scoreboard

# LAB_BINARY names a ready binary; otherwise one is built as for a release.
static-binary: setup
	test -n "$(LAB_BINARY)" || RUSTFLAGS="-C target-feature=+crt-static -C relocation-model=static -C linker=gcc" \
		cargo build --profile dist --locked --bin nodenet --target $(HOST)

# These take 10 to 30 minutes each.
bench scale soak: static-binary
	LAB_BINARY=$(STATIC_BINARY) cargo test --locked --test cluster -- --include-ignored $@::

fuzz:
	fuzz/run
