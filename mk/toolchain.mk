# Where the compilers and libraries are, and how each kind of source is compiled.

MISSING := $(shell scripts/setup.sh --missing)
ifneq ($(MISSING),)
$(error missing: $(MISSING). `make setup` installs them, as do `make demo` and `make test`)
endif

NVCC := $(shell scripts/find-vendor.sh nvcc)
CUDA_INCLUDE := $(shell scripts/find-vendor.sh cuda-include)
CUDART := $(shell scripts/find-vendor.sh cudart)
CUDNN_INCLUDE := $(shell scripts/find-vendor.sh cudnn-include)
CUDNN_LIB := $(shell scripts/find-vendor.sh cudnn-lib)

OBJ := $(BUILD)/obj
GEN := $(BUILD)/generated

INCLUDES := -D_GNU_SOURCE -I. -isystem $(GEN) -Iclient/include \
	$(addprefix -isystem ,$(filter-out /usr/include%,$(CUDNN_INCLUDE) $(CUDA_INCLUDE)))
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	$(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
COMPILE = $(CC) -std=c11 -fPIC -pthread -fstack-protector-strong -ffunction-sections -MMD -MP \
	$(INCLUDES) -Wa,-I$(GEN) $(WARNINGS) $(SANITIZERS) $(CPPFLAGS) $(CFLAGS) $(FORCED_FLAGS)

# Programs look in ../lib first. An RPATH, unlike a RUNPATH, also serves the libraries' own needs.
LINK = $(CC) -pthread -Wl,--gc-sections,--as-needed,-z,relro,-z,now,--disable-new-dtags \
	-Wl,-rpath,'$$ORIGIN/../lib' $(SANITIZERS) $(CFLAGS) $(LDFLAGS)

# Machine code for each architecture that this nvcc knows, and PTX for any other GPU. Most of nvcc's
# time goes into making PTX, and sm_120 gets the same code from the PTX of sm_100.
COMMA := ,
NVCC_KNOWS := $(shell $(NVCC) --list-gpu-code)
GENCODE := -gencode arch=compute_75,code=compute_75 $(foreach arch,$(CUDA_ARCHITECTURES), \
	$(if $(filter sm_$(arch),$(NVCC_KNOWS)),-gencode arch=compute_$(arch:120=100)$(COMMA)code=sm_$(arch)))

PROTOS := $(wildcard proto/*.proto)
GENERATED := $(PROTOS:%.proto=$(GEN)/%.pb-c.h) $(GEN)/schema/migrations.inc
.SECONDARY: $(GENERATED) $(PROTOS:%.proto=$(GEN)/%.pb-c.c)

objects = $(patsubst %.c,$(OBJ)/%.o,$(wildcard $(1)))
# The same for every source in these folders and below them.
objects_under = $(call objects,$(sort $(shell find $(1) -name '*.c')))
say = @mkdir -p $(@D) && printf '  %-6s %s\n' $(1) $@ &&

$(GEN)/%.pb-c.c $(GEN)/%.pb-c.h: %.proto
	$(call say,PROTOC) protoc-c --c_out=$(GEN) $<

# Each migration becomes one C string.
$(GEN)/schema/migrations.inc: $(sort $(wildcard schema/*.sql))
	$(call say,SCHEMA) for file in $^; do sed 's/[\\"]/\\&/g; s/.*/"&\\n"/' $$file; echo ,; done >$@

$(GEN)/%.fatbin: %.cu
	$(call say,NVCC) mkdir -p $(OBJ)/$(*D) && $(NVCC) -fatbin --threads 0 -std=c++17 -O3 -I. $(GENCODE) \
		$(if $(WERROR),-Werror all-warnings) -MMD -MP -MT $@ -MF $(OBJ)/$*.cu.d -o $@ $<

$(OBJ)/%.pb-c.o: $(GEN)/%.pb-c.c $(filter %.h,$(GENERATED)) | $(GENERATED)
	$(call say,CC) $(COMPILE) -c -o $@ $<

# The generated headers count as the system's, which -MMD leaves out.
$(OBJ)/%.o: %.c $(filter %.h,$(GENERATED)) | $(GENERATED)
	$(call say,CC) $(COMPILE) -c -o $@ $<

$(OBJ)/%.a:
	$(call say,AR) rm -f $@ && $(AR) rcs $@ $^
