# The test programs, in build/tests/. They find everything else relative to themselves.

TESTS := $(BUILD)/tests
HARNESS := $(addprefix $(OBJ)/tests/support/,harness.o preloading.o fleet.o raw.o)
REFERENCE := $(OBJ)/tests/support/host_data.o $(WORKER_A)
GRAPHS := $(OBJ)/tests/support/graphs.o
INTEGRATION := $(call objects,tests/integration/*.c) $(HARNESS) $(GRAPHS)
# Nothing refers to the sections in which Criterion finds its tests.
TEST_LIBS := -Wl,--no-gc-sections -lcriterion $(DAEMON_LIBS)

PRELOAD_PARTS := $(addprefix $(OBJ)/client/preload/,cublas/lt_query.o cublas/lt_fingerprint.o \
	attention/shape_history.o core/call_kind.o core/mutexes.o core/settings.o)
CLI_PARTS := $(addprefix $(OBJ)/client/cli/,base/output.o last/run_view.o)

$(TESTS)/unit: $(call objects,tests/unit/*.c) $(GRAPHS) $(PRELOAD_PARTS) $(CLI_PARTS) $(DAEMON_A) $(REFERENCE) $(GPU_A) $(RUN_A) $(PROTO_A)
$(TESTS)/unit: TEST_LIBS += -Wl,--wrap=family_find
$(TESTS)/integration: $(INTEGRATION) $(LIBRARIES) $(GPU_A) $(PROTO_A)
# With no library of ours, it can drive the programs of another build.
$(TESTS)/integration-alone: $(INTEGRATION) $(CLIENT_OBJECTS) $(GPU_OBJECTS) $(PROTO_A)
$(TESTS)/threads: $(OBJ)/tests/support/threads.o $(LIBRARIES)
$(TESTS)/gpu: $(call objects,tests/gpu/*.c) $(HARNESS) $(GRAPHS) $(LIBRARIES) $(REFERENCE) $(GPU_A) $(PROTO_A)
$(TESTS)/scripted-worker: $(OBJ)/tests/support/scripted_worker.o $(WORKER_A) $(PROTO_A)
$(TESTS)/faulty-worker: $(OBJ)/tests/support/faulty_worker.o $(WORKER_A) $(GPU_A) $(PROTO_A)
$(TESTS)/bench-warm: $(OBJ)/tests/bench/warm.o $(PROTO_A)
$(TESTS)/bench-ask: $(OBJ)/tests/bench/ask.o $(CLIENT_OBJECTS) $(PROTO_A)
$(TESTS)/bench-query: $(OBJ)/tests/bench/query.o $(GPU_A) $(PROTO_A)
$(TESTS)/bench-overhead: $(OBJ)/tests/bench/overhead.o $(GPU_A) $(PROTO_A)
$(TESTS)/bench-memory: $(OBJ)/tests/bench/memory.o $(GPU_A) $(PROTO_A)
$(TESTS)/bench-phases: $(OBJ)/tests/bench/phases.o $(CLIENT_OBJECTS) $(GPU_A) $(PROTO_A)
$(TESTS)/run-ranking: $(OBJ)/tests/support/run_ranking.o $(CLIENT_OBJECTS) $(REFERENCE) $(GPU_A) $(PROTO_A)
$(TESTS)/gemm-caller: $(OBJ)/tests/support/gemm_caller.o $(PROTO_A)
$(TESTS)/framework: $(OBJ)/tests/support/framework.o $(GPU_A) $(PROTO_A)
$(TESTS)/framework-linked: $(OBJ)/tests/support/framework-linked.o $(GPU_A) $(PROTO_A)
$(TESTS)/framework-linked: TEST_LIBS += $(CUDNN_LIB)/libcudnn.so.9 -Wl,-rpath,$(CUDNN_LIB)

$(OBJ)/tests/support/framework-linked.o: tests/support/framework.c $(filter %.h,$(GENERATED))
	$(call say,CC) $(COMPILE) -DLINKED -c -o $@ $<

$(TESTS)/%.so: tests/support/%.c
	$(call say,LINK) $(CC) -D_GNU_SOURCE -shared -fPIC -o $@ $<

$(TESTS)/pretend/libtorch_%.so: tests/support/pretend_torch.c
	$(call say,LINK) $(CC) -shared -fPIC -Wl,-soname,$(@F) -o $@ $<

$(TESTS)/pretend/libcuda.so.1: tests/support/pretend_driver.c
	$(call say,LINK) $(CC) -shared -fPIC -o $@ $<

$(TESTS)/contenders.so: $(OBJ)/tests/bench/contenders.o $(CLIENT_OBJECTS) $(GPU_OBJECTS) $(WORKER_A) $(PROTO_A)
	$(call say,LINK) $(LINK) -shared -Wl,-Bsymbolic -o $@ $^ $(BASE_LIBS)

TEST_PROGRAMS := $(addprefix $(TESTS)/,unit integration gpu scripted-worker faulty-worker bench-warm \
	bench-ask bench-query bench-overhead bench-memory bench-phases framework framework-linked \
	gemm-caller run-ranking threads)

$(TEST_PROGRAMS) $(TESTS)/integration-alone:
	$(call say,LINK) $(LINK) -o $@ $^ $(TEST_LIBS)

$(TESTS)/run.sh: tests/run.sh
	@install -D $< $@
$(TESTS)/%.txt: tests/gpu/%.txt
	@install -D -m 644 $< $@
$(TESTS)/%.py: tests/gpu/%.py
	@install -D -m 644 $< $@
$(TESTS)/%.py: tests/bench/%.py
	@install -D -m 644 $< $@

# What ships as text, and the fixtures, for the tests that compare them with the programs.
SHIPPED := $(addprefix $(TESTS)/shipped/,config/pretune.conf docs/configuration.md \
	$(wildcard systemd/*.* systemd/*/* tests/fixtures/*))
$(TESTS)/shipped/%: %
	@install -D -m 644 $< $@

.PHONY: test-programs
test-programs: $(SHIPPED)
test-programs: $(TEST_PROGRAMS) $(addprefix $(TESTS)/,run.sh coverage.txt variants.txt interposer.so lustre.so \
	faulty_disk.so contenders.so pretend/libcuda.so.1 pretend/libtorch_cpu.so pretend/libtorch_cuda.so \
	hider.so $(notdir $(wildcard tests/*/*.py)))
