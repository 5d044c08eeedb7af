FILE ?= LICENSE-APACHE
TARGET := $(or $(CARGO_TARGET_DIR),target)
PREFIX ?= /usr/local
LIBDIR ?= lib
PROFILE ?= release
ARCHIVE ?= yes

.PHONY: test lint lint-builds demo bench install header bench-c

# Most tests wait for the drive, so two run on each core. Two cargos share out Rust's test programs, so that the slowest
# test of one leaves no core idle. Python's tests run beside them. The reports are printed one after the other.
test: export RUST_TEST_THREADS ?= $(shell echo $$((2 * $$(nproc))))
test: export FIRMLOG_TEST_CLAIMS := $(abspath $(TARGET))/test-claims
test: CARGO_TEST := cargo --config "target.'cfg(unix)'.runner = ['$(CURDIR)/scripts/run-if-first']" test --workspace --locked --no-fail-fast
test:
	scripts/install-test-tools
	scripts/python-env dev
	rm -rf "$$FIRMLOG_TEST_CLAIMS" && mkdir "$$FIRMLOG_TEST_CLAIMS"
	$(MAKE) test-python > "$(TARGET)/test-python.log" 2>&1 & python=$$!; \
	$(CARGO_TEST) --tests > "$(TARGET)/test-rust.log" 2>&1 & second=$$!; \
	failed=0; $(CARGO_TEST) || failed=1; wait $$second || failed=1; wait $$python || failed=1; \
	cat "$(TARGET)/test-rust.log" "$(TARGET)/test-python.log"; exit $$failed

lint:
	for workspace in . benches fuzz; do cargo fmt --all --check --manifest-path $$workspace/Cargo.toml || exit; done
	cargo clippy --workspace --all-targets --all-features --locked -- -D warnings
	$(MAKE) lint-python

# Each of these checks the dependencies anew, for which .ci/run has no time.
lint-builds:
	cargo clippy -p firmlog-ffi --no-default-features --locked -- -D warnings
	cargo clippy --manifest-path benches/Cargo.toml --workspace --all-targets --locked -- -D warnings
	cargo clippy --manifest-path fuzz/Cargo.toml --all-targets --locked -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --workspace --all-features --no-deps --locked

# The shell takes the name from the environment, so any character may be in it.
demo: export DEMO_FILE := $(value FILE)
demo:
	cargo build --release --locked -p firmlog-cli
	scripts/demo "$(TARGET)/release/firmlog" "$$DEMO_FILE" "$(TARGET)/demo"

.PHONY: demo-cluster
demo-cluster:
	cargo build --release --locked -p firmlog-cli
	scripts/demo-cluster "$(TARGET)/release/firmlog" "$(TARGET)/demo"

install: export PREFIX := $(PREFIX)
install: export LIBDIR := $(LIBDIR)
install: export DESTDIR := $(DESTDIR)
install:
	$(if $(filter yes no,$(ARCHIVE)),,$(error ARCHIVE is '$(ARCHIVE)'; give yes or no))
	cargo build --profile $(PROFILE) --locked -p firmlog-ffi -p firmlog-cli $(if $(filter no,$(ARCHIVE)),--no-default-features) $(CARGO_FLAGS)
	ffi/install/install "$(TARGET)/$(patsubst dev,debug,$(PROFILE))"

# Writes include/firmlog.h from ffi/. `make test` fails when the two differ.
header:
	FIRMLOG_WRITE_HEADER=1 cargo test --locked -p firmlog-c-tests header::

# The same work through libfirmlog.so and through Rust. For example: make bench-c ARGS='--rounds 21'
bench-c:
	$(MAKE) install PREFIX="$(abspath $(TARGET))/bench-c" LIBDIR=lib DESTDIR=
	cargo bench --profile $(PROFILE) --locked -p firmlog-ffi --bench overhead -- "$(abspath $(TARGET))/bench-c" $(ARGS)

# Appends from many processes beside as many threads and beside Berkeley DB, and the pause after a host is killed.
ROUNDS ?= 25
SLICE_MS ?= 100
.PHONY: bench-shared
bench-shared: BENCH := $(abspath $(TARGET))/bench-c
bench-shared:
	benches/install-peers
	$(MAKE) install PREFIX="$(BENCH)" LIBDIR=lib DESTDIR=
	$(CC) -O2 ffi/benches/shared.c -I"$(BENCH)/include" -L"$(BENCH)/lib" -lfirmlog -ldb -pthread -o "$(BENCH)/shared"
	logs=$$(mktemp -d "$${FIRMLOG_TEST_DIR:-/var/tmp}/firmlog-bench.XXXXXX"); trap 'rm -rf "$$logs"' EXIT; \
	LD_LIBRARY_PATH="$(BENCH)/lib" "$(BENCH)/shared" "$$logs" $(ROUNDS) $(SLICE_MS)

# For example: make bench ARGS='--rows 1thread,64threads --only firmlog,drive'
bench:
	benches/install-peers
	cargo run --release --locked --manifest-path benches/Cargo.toml -p firmlog-comparison -- $(ARGS)

# The append rows on an emulated drive with quick and with slow flushes. It needs root and 8 GiB of memory.
FLUSH_US ?= 20 5000
ROWS ?= 1thread,16threads,64threads,256threads,batches
.PHONY: bench-emulated
bench-emulated:
	benches/install-peers
	cargo build --release --locked --manifest-path benches/Cargo.toml -p firmlog-comparison
	for flush_us in $(FLUSH_US); do \
		echo "Flushes of $$flush_us us:"; \
		cargo run --release --locked -p firmlog-drive --bin on-emulated-drive -- --flush-us $$flush_us -- \
			cargo run --release --locked --manifest-path benches/Cargo.toml -p firmlog-comparison -- \
			--dir {} --rows $(ROWS) --log-mib 256 --slices 16 --slice-ms $$((40 + flush_us / 50)) $(ARGS) || exit; \
	done

# The engine's own work, on a disk in memory. For example: make bench-cpu ARGS=decode
.PHONY: bench-cpu
bench-cpu:
	cargo bench --locked --manifest-path benches/Cargo.toml -p firmlog-cpu -- $(ARGS)

# Status, passes and appends on a log of 10,000 segments and 1,000 consumers. It needs about 1 GiB.
.PHONY: bench-retention
bench-retention:
	cargo run --release --locked --manifest-path benches/Cargo.toml -p firmlog-retention-bench -- $(ARGS)

# Runs each binary of benches/records, or those that BINS names. ARGS goes to each.
BINS ?= $(basename $(notdir $(wildcard benches/records/src/bin/*)))
.PHONY: bench-records
bench-records:
	for bin in $(BINS); do \
		cargo run --release --locked --manifest-path benches/Cargo.toml -p firmlog-records-bench --bin $$bin -- $(ARGS) || exit; \
	done

# A tentative log beside raft-engine and raft-log. For example: make bench-raft ARGS='--rows appends --loads 256/8'
.PHONY: bench-raft
bench-raft:
	cargo run --release --locked --manifest-path benches/Cargo.toml -p firmlog-raft-bench -- $(ARGS)

# Three replicas beside three members of etcd. It needs 39 GiB. For example: make bench-cluster ARGS='--catch-up-mib 1024'
.PHONY: bench-cluster
bench-cluster:
	benches/install-etcd "$(TARGET)/etcd"
	cargo build --release --locked -p firmlog-cli
	PATH="$(abspath $(TARGET))/etcd/usr/bin:$$PATH" cargo run --release --locked --manifest-path benches/Cargo.toml -p firmlog-cluster-bench -- \
		--firmlog "$(abspath $(TARGET))/release/firmlog" $(ARGS)

# Folding, restoring and waiting beside plain transfers. It needs about 5 GiB.
.PHONY: bench-archive
bench-archive:
	scripts/install-test-tools
	cargo bench --locked -p firmlog-tests --bench archive

# The command of firmlog 0.1, built from this repository's history, beside the current code.
.PHONY: test-upgrade
test-upgrade: export FIRMLOG_0_1 := $(abspath $(TARGET))/0.1/target/debug/firmlog
test-upgrade:
	scripts/build-0.1 "$(TARGET)/0.1"
	cargo test --workspace --locked --features firmlog-tests/beside-0-1 --test upgrade

# The long run, two campaigns at a time and the longest first. The emulated drive needs root.
SOAKS := soak-tentative soak-simulation soak-drive soak-interleavings soak-stops soak-shared soak-cluster
.PHONY: soak $(SOAKS)
soak:
	scripts/install-test-tools
	cargo build --release --locked -p firmlog-simulation -p firmlog-drive --bins
	$(MAKE) -j2 --keep-going $(SOAKS)

soak-simulation:
	"$(TARGET)/release/simulation-soak" 1000000

soak-drive:
	"$(TARGET)/release/drive-soak" 5000
	FIRMLOG_TEST_CUTS=200 cargo test --locked --workspace --test group_cuts

soak-interleavings:
	"$(TARGET)/release/interleaving-soak" 50000
	"$(TARGET)/release/interleaving-soak" --shared 20000

soak-stops:
	FIRMLOG_TEST_STOPS=200 cargo test --locked --workspace --test process stopped_sides
	FIRMLOG_TEST_BACKUPS=1000 cargo test --locked --workspace --test process backups::under_load
	FIRMLOG_TEST_KILLS=250 cargo test --locked --workspace --test figures retries
	FIRMLOG_TEST_CONSUMERS=10000 FIRMLOG_TEST_PENDING=1000000 cargo test --locked --workspace --test archive carrying::many

soak-tentative:
	FIRMLOG_TEST_SEEDS=5000 cargo test --locked --workspace --test tentative
	FIRMLOG_TEST_CUTS=300 cargo test --locked --workspace --test tentative_cuts
	FIRMLOG_TEST_TRUNCATIONS=500 cargo test --locked --workspace --test api tentative::others

soak-shared:
	FIRMLOG_TEST_KILLS=1000 cargo test --locked --workspace --test process shared::kills
	FIRMLOG_TEST_CUTS=200 cargo test --locked --workspace --test hosts shared::power_cuts

soak-cluster:
	FIRMLOG_TEST_ROUNDS=100 FIRMLOG_TEST_CUTS=50 cargo test --locked --workspace --test command cluster::campaigns

VENV := $(abspath $(TARGET))/python/venv/bin
.PHONY: test-python lint-python test-packages bench-python bench-groups

test-python: export PYTHONPATH := $(abspath $(TARGET))/python/dev
test-python:
	scripts/python-env dev
	$(VENV)/python -m pytest
	cd $(PYTHONPATH) && $(VENV)/python -m mypy.stubtest firmlog._firmlog

lint-python:
	scripts/python-env
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/python -m mypy

# The packages. The .deb goes to $(TARGET), and needs dpkg-dev but no root. Python's two go to $(TARGET)/dist.
.PHONY: deb wheel sdist
deb: STAGE := $(abspath $(TARGET))/deb
deb:
	@command -v dpkg-shlibdeps >/dev/null || { echo "make deb needs dpkg-shlibdeps; install the package dpkg-dev" >&2; exit 2; }
	rm -rf "$(STAGE)"
	$(MAKE) install PREFIX=/usr LIBDIR="lib/$$(dpkg-architecture -q DEB_HOST_MULTIARCH)" DESTDIR="$(STAGE)"
	deploy/deb/build "$(STAGE)" "$(TARGET)"

wheel:
	scripts/python-env
	$(VENV)/maturin build --locked --profile $(PROFILE) --out "$(TARGET)/dist"

sdist:
	scripts/python-env
	$(VENV)/maturin sdist --out "$(TARGET)/dist"

# Tries every kind of package, or those that KINDS names. For example: make test-packages PROFILE=dev KINDS='deb wheel'
test-packages:
	scripts/python-env
	scripts/test-packages $(PROFILE) $(KINDS)

# For example: make bench-python ARGS='--rows single polars --dir /mnt/nvme' GET_ARGS='--mib 2048 --dir /mnt/nvme' SHARED_ARGS='--processes 8'
bench-python:
	scripts/python-env release
	PYTHONPATH=$(TARGET)/python/release $(VENV)/python python/benches/beside_sqlite.py $(ARGS)
	PYTHONPATH=$(TARGET)/python/release $(VENV)/python python/benches/beside_the_drive.py $(GET_ARGS)
	PYTHONPATH=$(TARGET)/python/release $(VENV)/python python/benches/shared_beside_sqlite.py $(SHARED_ARGS)

# Groups beside a Redis server that it starts. For example: make bench-groups ARGS='--workers 8 --pauses 0'
bench-groups:
	command -v redis-server >/dev/null || { apt-get update -qq && apt-get install -qq --no-install-recommends redis-server; }
	scripts/python-env release
	$(VENV)/python -m pip install --quiet --disable-pip-version-check -r python/benches/requirements.txt
	PYTHONPATH=$(TARGET)/python/release $(VENV)/python python/benches/beside_redis.py $(ARGS)
