export PATH := $(CURDIR)/.tools/bin:$(PATH)
TARGET := $(or $(CARGO_TARGET_DIR),target)
CLUSTER_TOOLS := etcd kube-apiserver kube-controller-manager kubectl helm
# One selection of packages everywhere, so that nothing is built twice.
ALL := --locked --workspace --all-targets
IMAGE ?= localhost/nhiguard:0.1.0
BUILDER ?= $(firstword $(shell command -v docker podman buildah) docker)

.PHONY: demo test test-cluster lint tools image generate pace study

demo: ## A stolen token is noticed and revoked, on a real API server
	@tests/install-tools.sh $(CLUSTER_TOOLS)
	cargo build --locked --workspace --bins
	@$(TARGET)/debug/demo

test: tools ## Every test that needs no root
	cargo build $(ALL)
	cargo test $(ALL)

test-cluster: tools ## The chart, on a node with a real kubelet. Needs root
	cargo build $(ALL)
	tests/on-a-node.sh cargo test --offline $(ALL) --quiet -- --ignored --nocapture

lint:
	@tests/install-tools.sh shellcheck cargo-deny helm actionlint ruff
	cargo fmt --all --check
	cargo clippy $(ALL) -- -D warnings
	cargo deny check --hide-inclusion-graph bans licenses sources
	shellcheck .ci/run tests/*.sh deploy/*.sh
	ruff check --no-cache --quiet crates
	actionlint
	for preset in charts/nhiguard/presets/*; do helm lint --strict --quiet charts/nhiguard --values $$preset || exit; done

tools:
	@tests/install-tools.sh $(CLUSTER_TOOLS) etcdctl grpcurl

image: ## The container image, from a build on this machine, which must run Linux
	cargo build --locked --release --all-features
	rm -rf $(TARGET)/rootfs
	deploy/rootfs.sh $(TARGET)/release/nhiguard $(TARGET)/rootfs
	$(BUILDER) build --file deploy/Containerfile --tag $(IMAGE) $(TARGET)/rootfs

generate: ## Rewrites the files that are made from code
	@tests/install-tools.sh helm
	cargo build $(ALL)
	$(TARGET)/debug/nhiguard crd | tee crds/nhiprofiles.yaml > charts/nhiguard/files/nhiprofiles.yaml
	$(TARGET)/debug/nhiguard control-plane-accounts > charts/nhiguard/files/control-plane-accounts.json
	helm template nhiguard charts/nhiguard --namespace nhiguard > deploy/nhiguard.yaml

pace: ## Retrains the pace classifier's shipped weights
	cargo run --locked --release -p nhiguard-sim --bin train-pace > $(TARGET)/pace.json
	mv $(TARGET)/pace.json crates/engine/src/layers/pace.json

study: ## The tables of docs/detection.md, from the labelled recording in CORPUS
	cargo run --locked --release -p nhiguard-sim --bin study -- $(CORPUS)
