export PATH := $(CURDIR)/.tools/bin:$(PATH)
# A backtrace of each error would bury its message.
export RUST_LIB_BACKTRACE := 0
TARGET := $(or $(CARGO_TARGET_DIR),target)
CLUSTER_TOOLS := etcd kube-apiserver kube-controller-manager kubectl helm
# One selection of packages everywhere, so that nothing is built twice.
ALL := --locked --workspace --all-targets --all-features
# The other ignored tests are those whose sample data is absent.
ROOT_TESTS := from_install_to_uninstall a_full_disk_delays
# The oldest that the chart accepts and conda-forge has, and the newest that it has.
KUBERNETES ?= 1.30.3 1.34.3
VERSION_TESTS := versions:: chart:: a_stolen_pod_token_is_revoked a_legacy_token_that_its_owner the_sidecars_account
PAGE := crates/investigate/src/page/js
SCHEMA := charts/nhiguard/values.schema.json
IMAGE ?= localhost/nhiguard:0.1.0
CONTAINERFILE ?= deploy/Containerfile
BUILDER ?= $(firstword $(shell command -v docker podman buildah) docker)

.PHONY: build demo test test-versions test-cluster lint tools image generate pace study bench fuzz

build: ## The command line, as target/debug/nhiguard, and the demo
	cargo build --locked -p nhiguard -p nhiguard-tests --bins

demo: build ## A stolen token is noticed and revoked, on a real API server
	@tests/install-tools.sh $(CLUSTER_TOOLS)
	@$(TARGET)/debug/demo

test: tools ## Every test that needs no root
	cargo build $(ALL)
	cargo test $(ALL)

test-versions: tools ## A short end-to-end pass on each version in KUBERNETES
	cargo build $(ALL)
	for version in $(KUBERNETES); do \
	  prefix=$(abspath $(TARGET))/kubernetes-$$version; \
	  test -x $$prefix/bin/kube-apiserver || micromamba create --quiet --yes --prefix $$prefix \
	    --override-channels --channel conda-forge kubernetes-server=$$version || exit; \
	  OTHER_TOOLS=$$prefix/bin cargo test $(ALL) --quiet -- $(VERSION_TESTS) || exit; \
	done

test-cluster: tools ## The chart, on a node with a real kubelet. Needs root
	cargo build $(ALL)
	tests/on-a-node.sh cargo test --offline $(ALL) --quiet -- --ignored --nocapture $(ROOT_TESTS)

lint:
	@tests/install-tools.sh shellcheck cargo-deny helm actionlint ruff biome tsc
	cargo fmt --all --check
	cargo clippy $(ALL) -- -D warnings
	cargo deny check --hide-inclusion-graph bans licenses sources
	shellcheck .ci/run tests/*.sh deploy/*.sh
	ruff check --no-cache --quiet crates
	biome check --error-on-warnings --indent-style=space --line-width=120 $(PAGE)
	CONDA_PREFIX=$(CURDIR)/.tools tsc --noEmit --strict --allowJs --checkJs --target es2024 --module es2022 --moduleDetection force $(PAGE)/main.js
	actionlint
	for preset in charts/nhiguard/presets/*; do helm lint --strict --quiet charts/nhiguard --values $$preset || exit; done

tools:
	@tests/install-tools.sh $(CLUSTER_TOOLS) etcdctl grpcurl chromium prometheus-alertmanager moto_server

image: ## The container image, from BINARY or a build on this machine, which must run Linux
	$(if $(BINARY),,cargo build --locked --release --all-features)
	rm -rf $(TARGET)/rootfs
	deploy/rootfs.sh $(or $(BINARY),$(TARGET)/release/nhiguard) $(TARGET)/rootfs
	$(BUILDER) build --file $(CONTAINERFILE) --tag $(IMAGE) $(TARGET)/rootfs

generate: ## Rewrites the files that are made from code
	@tests/install-tools.sh helm
	cargo build $(ALL)
	$(TARGET)/debug/nhiguard crd | tee crds/nhiprofiles.yaml > charts/nhiguard/files/nhiprofiles.yaml
	$(TARGET)/debug/nhiguard control-plane-accounts > charts/nhiguard/files/control-plane-accounts.json
	{ sed '/^  "definitions":/q' $(SCHEMA) && $(TARGET)/debug/nhiguard config schema && echo '}}'; } > $(TARGET)/values.schema.json
	cmp -s $(TARGET)/values.schema.json $(SCHEMA) || cp $(TARGET)/values.schema.json $(SCHEMA)
	$(TARGET)/debug/nhiguard rules > docs/rules.md
	helm template nhiguard charts/nhiguard --namespace nhiguard > deploy/nhiguard.yaml

pace: ## Retrains the pace classifier's shipped weights
	cargo run --locked --release -p nhiguard-sim --bin train-pace > $(TARGET)/pace.json
	mv $(TARGET)/pace.json crates/engine/src/layers/pace.json

study: ## The tables of docs/results.md, from the labelled recording in CORPUS
	cargo run --locked --release -p nhiguard-sim --bin study -- $(CORPUS)

bench: ## Speed and memory, beside the peers on PATH. PARTS picks from scan, engine, investigate, reviews, live and year
	@tests/install-tools.sh $(CLUSTER_TOOLS) etcdctl
	cargo build --locked --release -p nhiguard -p nhiguard-tests --bin nhiguard --bin bench
	$(TARGET)/release/bench $(PARTS)

READER ?= logs
HOST = $(shell rustc --print host-tuple)
COVERAGE := -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,level=4 inline-8bit-counters pc-table trace-compares)

fuzz: ## Ten minutes of libFuzzer on READER: logs, or inputs for objects, configuration and indicators
	RUSTFLAGS="$(COVERAGE)" cargo build --locked --target $(HOST) -p nhiguard-fuzz
	mkdir -p $(TARGET)/fuzz/$(READER)/corpus
	cd $(TARGET)/fuzz/$(READER) && READER=$(READER) ../../$(HOST)/debug/nhiguard-fuzz corpus -max_total_time=600 -timeout=10
