# The Python package, in build/share/, and its tests.

PYTHON_FILES := $(shell find client/python -name '*.py' -o -name py.typed)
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
test-programs: python-environment
