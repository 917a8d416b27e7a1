# A stamp for each source, so that `make -j lint` runs in parallel and only on what changed.

HEADERS := $(filter %.h,$(SOURCES))
TIDY_STAMPS := $(patsubst %,$(BUILD)/tidy/%.ok,$(filter-out %.h,$(SOURCES)))
TIDY = clang-tidy --quiet $< -- $(1) >$@.log 2>&1 && mv $@.log $@ || { cat $@.log; false; }

$(BUILD)/tidy/%.c.ok: %.c $(HEADERS) .clang-tidy | $(GENERATED)
	$(call say,TIDY) $(call TIDY,-std=c11 $(INCLUDES))

$(BUILD)/tidy/%.cu.ok: %.cu $(HEADERS) .clang-tidy
	$(call say,TIDY) $(call TIDY,-x cuda -std=c++17 --cuda-device-only --cuda-gpu-arch=sm_80 -nocudainc \
		-nocudalib --cuda-path=/nonexistent -include mk/tidy_cuda.h -I.)

lint: $(TIDY_STAMPS)
	@clang-format --dry-run --Werror $(SOURCES)
	scripts/check-layers.py
	shellcheck -x scripts/*.sh tests/*.sh tests/*/*.sh deploy/*.sbatch .ci/run packaging/*.bash \
		$(addprefix packaging/deb/,postinst prerm postrm)
	$(LINTERS)/ruff check --no-cache .
	$(LINTERS)/ruff format --no-cache --check .
	$(LINTERS)/mypy --cache-dir $(BUILD)/mypy tests/bench problems examples scripts
	$(LINTERS)/mypy --cache-dir $(BUILD)/mypy --python-executable $(ONNX_ENVIRONMENT)/bin/python client/python
