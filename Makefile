# make          builds into build/, and installs nothing
# make demo     sets up what is missing, then warms a model's problems in a private daemon
# make test     sets up what is missing, then runs the suites; those that need a GPU skip without one
# make test-threads  runs the integration suite with the programs and libraries under TSan
# make test-gpu runs the GPU suite alone, which tunes and checks a problem of every type
# make test-newest  fetches the newest cuDNN and cuBLAS, for CUDA 13 and 12, and tests from a profile
# make bench    measures warming and restarting on this machine's GPU
# make bench-torch  measures how fast PyTorch starts, stock and under pretune
# make bench-steps  measures how fast ten models step, stock and under pretune, and checks their results
# make bench-shapes  measures steps at input sizes that no run has met, and checks their results
# make chart    draws docs/chart.png from the last results of those three
# make bench-jax  measures how fast two flax models and a CuPy product start
# make bench-kernels  measures how fast the winners are, and how long finding them takes
# make bench-fleet  measures 16 daemons on one tier, large imports, and a frozen start from a bundle
# make bench-lookup  measures hits when idle, under load and in a large cache
# make soak     kills the daemon 1,000 times under writes, and then loads it for 20 minutes
# make fuzz     fuzzes each reader for FUZZ_SECONDS (600), or those in FUZZ_TARGETS
# make install  builds, and installs under PREFIX (/usr/local) and DESTDIR; make uninstall undoes that
# make deb      packs build/dist/*.deb
# make wheel    packs one Python wheel with the programs and the client
# make dist     packs build/dist/*.tar.gz for nodes with no network
# make test-install  installs from a clone of the last commit and as a package, and uses both
# make test-wheel  installs the wheel and the last commit by its git URL, and uses both
# make lint     checks the format and runs the linters; make format rewrites the sources
#
# BUILD=DIR builds elsewhere, WERROR=1 makes warnings errors, SANITIZE=address,undefined adds those.

BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
FUZZ_SECONDS ?= 600
PYTHON ?= python3
LINTERS := .vendor/linters/bin
CUDA_ARCHITECTURES ?= 80 90 100 120

.DEFAULT_GOAL := all
# These goals need no compiler until they have set one up.
PLAIN_GOALS := setup demo test test-threads test-gpu test-install bench bench-torch bench-kernels bench-fleet dist deb \
	bench-lookup bench-steps bench-shapes bench-jax chart test-newest soak fuzz uninstall format clean
.PHONY: all install lint $(PLAIN_GOALS)
.DELETE_ON_ERROR:

# The goals that set up run the rest in a second make, which then finds what was installed.
IN_PARALLEL = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

setup:
	@scripts/setup.sh

demo: setup
	@+$(IN_PARALLEL) all
	@scripts/demo.sh $(BUILD)

test: setup
	@scripts/setup.sh --onnx
	@+$(IN_PARALLEL) all test-programs
	@$(BUILD)/tests/run.sh

# Criterion does not run under TSan, so the suite itself is the plain build's.
test-threads: setup
	@+$(IN_PARALLEL) $(BUILD)/tests/integration-alone
	@+$(IN_PARALLEL) all test-programs BUILD=$(BUILD)/threads SANITIZE=thread CUDA_ARCHITECTURES=
	@cp $(BUILD)/tests/integration-alone $(BUILD)/threads/tests/
	@TSAN_OPTIONS=halt_on_error=1 PRETUNE_TEST_SUITES=integration-alone $(BUILD)/threads/tests/run.sh

test-gpu: setup
	@+$(IN_PARALLEL) all test-programs
	@PRETUNE_TEST_SUITES=gpu $(BUILD)/tests/run.sh

# The second build only shows that the sources compile with the newest headers.
test-newest: NEWEST = $$(echo $(CURDIR)/.vendor/newest/cu13/lib/python3*/site-packages/nvidia)
test-newest: setup
	@scripts/setup.sh --newest
	@+$(IN_PARALLEL) all test-programs
	@rm -rf $(BUILD)/newest
	@+$(IN_PARALLEL) all BUILD=$(BUILD)/newest CFLAGS=-O0 CUDA_ARCHITECTURES= \
		CUDNN_INCLUDE="$(NEWEST)/cudnn/include $(NEWEST)/cu13/include"
	@scripts/test-newest.sh $(BUILD)

bench: setup
	@+$(IN_PARALLEL) all test-programs
	@$(BUILD)/tests/bench-warm

bench-torch: setup
	@+$(IN_PARALLEL) all test-programs
	@$(PYTHON) $(BUILD)/tests/torch_start.py --json $(BUILD)/starts.json

bench-steps: setup
	@+$(IN_PARALLEL) all test-programs
	@$(PYTHON) $(BUILD)/tests/steps.py --json $(BUILD)/steps.json

bench-shapes: setup
	@+$(IN_PARALLEL) all test-programs
	@$(PYTHON) $(BUILD)/tests/shapes.py --json $(BUILD)/shapes.json
	@$(PYTHON) $(BUILD)/tests/untuned_depthwise.py

chart:
	@$(PYTHON) tests/bench/chart.py $(addprefix $(BUILD)/,starts.json shapes.json steps.json) docs/chart.png

bench-jax: setup
	@+$(IN_PARALLEL) all test-programs
	@$(PYTHON) $(BUILD)/tests/other_starts.py

bench-kernels: setup
	@+$(IN_PARALLEL) all test-programs
	@$(PYTHON) $(BUILD)/tests/kernels.py

bench-fleet: setup
	@+$(IN_PARALLEL) all test-programs
	@$(PYTHON) $(BUILD)/tests/fleet.py

bench-lookup: setup
	@+$(IN_PARALLEL) all test-programs
	@$(PYTHON) $(BUILD)/tests/lookup.py

soak: setup
	@+$(IN_PARALLEL) all test-programs
	@PRETUNE_TEST_LONG=1 $(BUILD)/tests/integration --jobs 1 --filter '@(soak|salvage|damage)/*'

fuzz:
	@scripts/setup.sh --fuzz
	@+$(IN_PARALLEL) all $(BUILD)/tests/framework
	@+$(IN_PARALLEL) fuzzers CC=clang BUILD=$(BUILD)/fuzz SANITIZE=address,undefined,fuzzer-no-link \
		CFLAGS='-O2 -g -w'
	@tests/fuzz/run.sh $(BUILD) $(FUZZ_SECONDS) $(FUZZ_TARGETS)

dist: setup
	@+$(IN_PARALLEL) all test-programs
	@scripts/dist.sh $(BUILD)

deb: setup
	@+$(IN_PARALLEL) all
	@scripts/deb.sh $(BUILD)

install uninstall: export PREFIX := $(PREFIX)

install: all
	@scripts/install.sh $(BUILD)

uninstall:
	@scripts/install.sh --remove

test-install: setup
	@+$(IN_PARALLEL) $(BUILD)/tests/framework
	@tests/install/run.sh $(BUILD)

SOURCES = $(shell find proto daemon client examples tests mk -name '*.[ch]' -o -name '*.cu')

format:
	@clang-format -i $(SOURCES)
	@$(LINTERS)/ruff format --no-cache --quiet .

clean:
	rm -rf $(BUILD)

ifneq ($(filter-out $(PLAIN_GOALS),$(or $(MAKECMDGOALS),all)),)
include mk/toolchain.mk mk/product.mk mk/tests.mk mk/database_tests.mk mk/fuzz.mk mk/python.mk \
	mk/install.mk mk/lint.mk
-include $(shell find $(OBJ) -name '*.d' 2>/dev/null)
endif
