# The programs and libraries. build/ has the layout of an installation: bin/, lib/ and share/.

PROTO_A := $(OBJ)/proto.a
CLIENT_OBJECTS := $(call objects,client/lib/*.c)
GPU_OBJECTS := $(call objects_under,client/gpu)
GPU_A := $(OBJ)/gpu.a
WORKER_A := $(OBJ)/worker.a
RUN_A := $(OBJ)/run.a
DAEMON_A := $(OBJ)/daemon.a

$(PROTO_A): $(call objects_under,proto) $(PROTOS:%.proto=$(OBJ)/%.pb-c.o)
$(GPU_A): $(GPU_OBJECTS)
$(RUN_A): $(call objects,client/run/*.c)
$(WORKER_A): $(filter-out %/main.o,$(call objects_under,daemon/worker))
$(DAEMON_A): $(filter-out %/main.o $(OBJ)/daemon/worker/%,$(call objects_under,daemon))

# A C file may embed the kernels of any .cu file in its folder.
$(foreach source,$(filter %.cu,$(SOURCES)), \
	$(eval $(call objects,$(dir $(source))*.c): $(source:%.cu=$(GEN)/%.fatbin)))
$(OBJ)/daemon/worker/measure/gpu_session.o: $(GEN)/daemon/worker/reference/kernels.fatbin
$(OBJ)/daemon/db/file/schema.o: $(GEN)/schema/migrations.inc
$(OBJ)/client/cli/stats/report.o: $(wildcard client/cli/stats/page/*)

BASE_LIBS := -lprotobuf-c -ljansson -lm -ldl
DAEMON_LIBS := -luv -lsqlite3 -lhiredis -linih -lsystemd $(BASE_LIBS)

$(BUILD)/bin/pretuned: $(OBJ)/daemon/main.o $(DAEMON_A) $(PROTO_A)
	$(call say,LINK) $(LINK) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/bin/pretune-worker: $(OBJ)/daemon/worker/main.o $(WORKER_A) $(GPU_A) $(PROTO_A)
	$(call say,LINK) $(LINK) -o $@ $^ $(BASE_LIBS)

$(BUILD)/bin/pretune: $(call objects_under,client/cli client/formats) $(CLIENT_OBJECTS) $(RUN_A) $(PROTO_A)
	$(call say,LINK) $(LINK) -o $@ $^ -lsmartcols -lcsv -lz $(BASE_LIBS)

$(BUILD)/lib/libpretune.so.1: $(CLIENT_OBJECTS) $(PROTO_A) client/lib/exports.map
$(BUILD)/lib/libpretune-gpu.so.1: $(GPU_OBJECTS) $(PROTO_A) client/gpu/exports.map
$(BUILD)/lib/%.so.1:
	$(call say,LINK) $(LINK) -shared -Wl,-soname,$(@F),--version-script,$(filter %.map,$^) \
		-o $@ $(filter-out %.map,$^) $(BASE_LIBS) && ln -sf $(@F) $(basename $@)

PRELOAD := $(BUILD)/lib/libpretune-preload.so

$(OBJ)/client/preload/dlsym.o: FORCED_FLAGS := -O2 -foptimize-sibling-calls -fno-sanitize=all
$(PRELOAD): $(call objects_under,client/preload) $(CLIENT_OBJECTS) $(RUN_A) $(GPU_A) $(PROTO_A) \
		client/preload/exports.map
	$(call say,LINK) $(LINK) -shared -Wl,-z,nodelete,-z,defs,--version-script,$(filter %.map,$^) \
		-o $@ $(filter-out %.map,$^) $(BASE_LIBS)

LIBRARIES := $(BUILD)/lib/libpretune.so.1 $(BUILD)/lib/libpretune-gpu.so.1

$(BUILD)/examples/%: $(OBJ)/examples/%.o $(LIBRARIES)
	$(call say,LINK) $(LINK) -o $@ $^ $(CUDART) -Wl,-rpath,$(dir $(CUDART))
.SECONDARY: $(call objects,examples/*.c)

SHARED_FILES := $(patsubst config/%,$(BUILD)/share/pretune/%,$(wildcard config/devices/*.json)) \
	$(addprefix $(BUILD)/share/pretune/,$(wildcard problems/*.txt deploy/*))

$(BUILD)/share/pretune/devices/%: config/devices/%
	@install -D -m 644 $< $@
$(BUILD)/share/pretune/problems/%: problems/%
	@install -D -m 644 $< $@
$(BUILD)/share/pretune/deploy/%: deploy/%
	@install -D -m 644 $< $@

all: $(addprefix $(BUILD)/bin/,pretuned pretune-worker pretune) $(LIBRARIES) $(PRELOAD) \
	$(SHARED_FILES) $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))
	@ln -sfn $(CUDNN_LIB) $(BUILD)/vendor
