FILE ?= LICENSE-APACHE
TARGET := $(or $(CARGO_TARGET_DIR),target)

.PHONY: test lint demo bench

test:
	scripts/install-test-tools
	cargo test --workspace --locked --no-fail-fast

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --all-features --locked -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --workspace --lib --all-features --no-deps --locked

# The shell takes the name from the environment, so any character may be in it.
demo: export DEMO_FILE := $(value FILE)
demo:
	cargo build --release --locked -p firmlog-cli
	scripts/demo "$(TARGET)/release/firmlog" "$$DEMO_FILE" "$(TARGET)/demo"

# For example: make bench ARGS='--rows 1thread,64threads --only firmlog,drive'
bench:
	benches/install-peers
	cargo run --release --locked --manifest-path benches/Cargo.toml -p firmlog-comparison -- $(ARGS)

# Status, passes and appends on a log of 10,000 segments and 1,000 consumers. It needs about 1 GiB.
.PHONY: bench-retention
bench-retention:
	cargo run --release --locked --manifest-path benches/Cargo.toml -p firmlog-retention-bench -- $(ARGS)

# The long run: about half an hour. Its second half needs root.
.PHONY: soak
soak:
	scripts/install-test-tools
	cargo run --release --locked -p firmlog-simulation --bin simulation-soak -- 1400000
	cargo run --release --locked -p firmlog-drive --bin drive-soak -- 5000
