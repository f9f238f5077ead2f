export PATH := $(CURDIR)/.tools/bin:$(PATH)
CLUSTER_TOOLS := etcd kube-apiserver kube-controller-manager kubectl

.PHONY: demo test lint tools generate pace study

demo: ## A stolen token is noticed and revoked, on a real API server
	@tests/install-tools.sh $(CLUSTER_TOOLS)
	cargo build --locked --workspace --bins
	@$${CARGO_TARGET_DIR:-target}/debug/demo

test: tools ## Every test that needs no root
	cargo build --locked --workspace --all-targets
	cargo test --locked --workspace --all-targets

lint:
	@tests/install-tools.sh shellcheck cargo-deny
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo deny check bans licenses sources
	shellcheck .ci/run tests/*.sh

tools:
	@tests/install-tools.sh $(CLUSTER_TOOLS) etcdctl grpcurl

pace: ## Retrains the pace classifier's shipped weights
	cargo run --locked --release -p nhiguard-sim --bin train-pace > crates/engine/src/layers/pace.json.new
	mv crates/engine/src/layers/pace.json.new crates/engine/src/layers/pace.json

study: ## The tables of docs/detection.md, from the labelled recording in CORPUS
	cargo run --locked --release -p nhiguard-sim --bin study -- $(CORPUS)

generate: ## Rewrites the files that are made from code
	cargo run --locked --quiet -- crd > crds/nhiprofiles.yaml.new
	mv crds/nhiprofiles.yaml.new crds/nhiprofiles.yaml
