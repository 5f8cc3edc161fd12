# A kselftest collection. In the Veilgate tree `make run_tests` uses ./run. Copied to
# tools/testing/selftests/veilgate in a kernel tree, it uses the kernel's lib.mk, and
# VEILGATE_SRC must name a Veilgate tree in which `make test` has built the programs.

VEILGATE_SRC ?= ..
BINARIES ?= $(VEILGATE_SRC)/target/debug
CONFIG_VEILGATE_XDP ?= y

TESTS ?= $(filter-out lib.sh $(if $(CONFIG_VEILGATE_XDP),,xdp%),$(sort $(wildcard *.sh)))
TEST_PROGS := $(TESTS)
TEST_FILES := lib.sh helpers

ifeq ($(wildcard ../lib.mk),)

.PHONY: all run_tests
all:

run_tests:
	@VEILGATE=$(abspath $(BINARIES))/veilgate ../scripts/as-root ./run $(TEST_PROGS)

else

from_scripts := as-root testbed testbed.d
from_cargo := veilgate veilgate-cheat libveilgate_wiretap.so
TEST_GEN_FILES := $(from_scripts) $(from_cargo)

include ../lib.mk

$(addprefix $(OUTPUT)/,$(from_scripts)): $(OUTPUT)/%: $(VEILGATE_SRC)/scripts/%
	cp -RT $< $@

$(addprefix $(OUTPUT)/,$(from_cargo)): $(OUTPUT)/%: $(BINARIES)/%
	cp $< $@

$(VEILGATE_SRC)/scripts/% $(BINARIES)/%:
	$(error $@ is missing: set VEILGATE_SRC to a Veilgate tree in which `make test` has run)

endif
