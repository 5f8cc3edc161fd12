# `make help` lists the targets. Kconfig says what each option selects.

CARGO ?= cargo
CARGO_TARGET_DIR ?= target
KCONFIG_CONFIG ?= .config
export KCONFIG_CONFIG

# scripts/defconfig repeats Kconfig's defaults, so that building needs no Kconfig tools.
include $(or $(wildcard $(KCONFIG_CONFIG)),scripts/defconfig)

features-$(CONFIG_VEILGATE_GATEWAY) += veilgate/gateway
features-$(CONFIG_VEILGATE_XDP) += veilgate/xdp
features-$(CONFIG_VEILGATE_AGENT) += veilgate/agent
FEATURES := --no-default-features --features '$(features-y)'

# `make test` covers the workspace, less the packages that no chosen option wants.
optional := gateway datapath agent openssl-provider cheat wiretap bench
packages-$(CONFIG_VEILGATE_GATEWAY) += gateway datapath
packages-$(CONFIG_VEILGATE_AGENT) += agent openssl-provider
packages-$(CONFIG_VEILGATE_SELFTESTS) += cheat wiretap
packages-$(CONFIG_VEILGATE_BENCH) += bench
WORKSPACE := --workspace $(patsubst %,--exclude veilgate-%,$(filter-out $(packages-y),$(optional)))

RELEASE := $(abspath $(CARGO_TARGET_DIR))/release
DEBUG := $(abspath $(CARGO_TARGET_DIR))/debug

needs = $(if $(CONFIG_VEILGATE_$1),,$(error `make $@` needs VEILGATE_$1: run `make menuconfig`))

.PHONY: all demo test bench lint defconfig menuconfig clean help
.NOTPARALLEL:

all:
	$(CARGO) build --locked --release -p veilgate $(FEATURES)

demo:
	$(call needs,SELFTESTS)
	@scripts/install-deps build testbed
	$(CARGO) build --locked --release -p veilgate -p veilgate-cheat $(FEATURES)
	@VEILGATE=$(RELEASE)/veilgate scripts/as-root scripts/demo

# Building every target at once gives the tests and the programs one set of dependencies.
test:
	@scripts/install-deps build test $(if $(CONFIG_VEILGATE_SELFTESTS),testbed)
	$(CARGO) build --locked $(WORKSPACE) $(FEATURES) --all-targets
	$(CARGO) test --locked $(WORKSPACE) $(FEATURES) --no-fail-fast
ifdef RFC8448_TRACES
	RFC8448_TRACES='$(abspath $(RFC8448_TRACES))' \
		$(CARGO) test --locked $(WORKSPACE) $(FEATURES) --test statements -- --ignored
else
	@echo 'The RFC 8448 traces are left out: RFC8448_TRACES names no file (see docs/testing.md).'
endif
ifdef CONFIG_VEILGATE_SELFTESTS
	@$(MAKE) --no-print-directory -C selftests run_tests \
		BINARIES=$(DEBUG) CONFIG_VEILGATE_XDP=$(CONFIG_VEILGATE_XDP)
endif

bench:
	$(call needs,BENCH)
	@scripts/install-deps build testbed test
	$(CARGO) build --locked --release -p veilgate -p veilgate-bench $(FEATURES)
	@VEILGATE=$(RELEASE)/veilgate scripts/as-root scripts/bench $(BENCH)

lint:
	@scripts/install-deps build kconfig lint
	@CARGO='$(CARGO)' scripts/lint

defconfig:
	@scripts/install-deps kconfig
	kconfig-conf --alldefconfig Kconfig

menuconfig:
	@scripts/install-deps kconfig
	kconfig-mconf Kconfig

# Options that are new since the configuration was saved take their defaults.
$(KCONFIG_CONFIG): Kconfig
	kconfig-conf --olddefconfig Kconfig
	@touch $@

clean:
	$(CARGO) clean

help:
	@echo 'make              build target/release/veilgate'
	@echo 'make demo         install what is missing, build, show the DNS filter working'
	@echo 'make test         the same set-up, then every unit test and selftest [TESTS=dns.sh]'
	@echo 'make bench        run every benchmark [BENCH=dns, BENCH=dns/list]'
	@echo 'make lint         rustfmt, clippy on each choice of features, shellcheck'
	@echo 'make menuconfig   choose what is built'
	@echo 'make defconfig    go back to building everything'
	@echo 'make clean        remove what was built'
