# The Python package, in build/share/, its tests, and the wheel.

PYTHON_FILES := $(shell find client/python/pretune -name '*.py' -o -name py.typed)
ONNX_ENVIRONMENT := .vendor/onnx

$(BUILD)/share/pretune/python/%: client/python/%
	@install -D -m 644 $< $@
$(TESTS)/%.py: tests/python/%.py
	@install -D -m 644 $< $@

# Outside tests/, so that the tarball has no link into this tree.
.PHONY: python-environment
python-environment:
	@mkdir -p $(BUILD) && ln -sfn $(abspath $(ONNX_ENVIRONMENT)) $(BUILD)/python-environment

all: $(PYTHON_FILES:client/%=$(BUILD)/share/pretune/%)
test-programs: python-environment $(TESTS)/protocol_client.py $(TESTS)/pretune.proto

$(TESTS)/protocol_client.py: examples/protocol_client.py
	@install -D -m 644 $< $@
$(TESTS)/pretune.proto: proto/pretune.proto
	@install -D -m 644 $< $@

# What client/python/hatch_build.py adds to the package: _native/ goes into it, and scripts/ and data/
# into the environment. The lists and profiles are in both, since the programs look for them in ../share.
WHEEL := $(BUILD)/wheel
WHEEL_PROGRAMS := $(addprefix $(BUILD)/bin/,pretune pretuned pretune-worker)

$(OBJ)/client/python/launcher: $(OBJ)/client/python/launcher.o
	$(call say,LINK) $(CC) $(SANITIZERS) $(CFLAGS) $(LDFLAGS) -o $@ $^

.PHONY: wheel-files wheel test-wheel
wheel-files: $(WHEEL_PROGRAMS) $(LIBRARIES) $(PRELOAD) $(SHARED_FILES) $(OBJ)/client/python/launcher
	@rm -rf $(WHEEL)
	@install -s -D -t $(WHEEL)/_native/bin $(WHEEL_PROGRAMS)
	@install -s -D -t $(WHEEL)/_native/lib $(LIBRARIES) $(PRELOAD)
	@install -m 644 -D -t $(WHEEL)/_native/share/pretune/problems problems/*.txt
	@install -m 644 -D -t $(WHEEL)/_native/share/pretune/devices config/devices/*.json
	@for name in pretune pretuned; do install -s -D $(OBJ)/client/python/launcher $(WHEEL)/scripts/$$name; done
	@mkdir $(WHEEL)/data && cd $(BUILD) && cp --parents $(SHARED_FILES:$(BUILD)/%=%) $(abspath $(WHEEL))/data

wheel:
	@scripts/setup.sh --wheel
	@+$(IN_PARALLEL) wheel-files
	@MAKEFLAGS= scripts/wheel.sh $(BUILD)

test-wheel: wheel $(TESTS)/framework
	@scripts/test-wheel.sh $(BUILD)
