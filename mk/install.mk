# What an installed copy has besides the programs, and what pretune doctor needs.

# Neither debug information nor an assertion names the tree in which the programs were built.
COMPILE += -ffile-prefix-map=$(abspath $(BUILD))=build -ffile-prefix-map=$(CURDIR)=.

MAN_PAGES := $(foreach page,$(basename $(notdir $(wildcard docs/man/*.scd))), \
	$(BUILD)/share/man/man$(subst .,,$(suffix $(page)))/$(page))

.SECONDEXPANSION:
$(MAN_PAGES): docs/man/$$(@F).scd scripts/man.sh $(BUILD)/bin/pretune $(BUILD)/bin/pretuned
	$(call say,MAN) scripts/man.sh $(BUILD) $< >$@
all: $(MAN_PAGES)

# pretune doctor loads the libraries as the worker does, and reads the database.
$(BUILD)/bin/pretune: $(OBJ)/client/gpu/runtime/vendor.o
$(BUILD)/bin/pretune: BASE_LIBS += -lsqlite3
$(OBJ)/client/cli/doctor/check_content.o: $(GEN)/schema/migrations.inc

$(TESTS)/stand-ins/libcuda.so.1: $(OBJ)/tests/stand_ins/driver.o
$(TESTS)/stand-ins/library.so: $(OBJ)/tests/stand_ins/library.o
$(TESTS)/stand-ins/blas.so: $(addprefix $(OBJ)/tests/stand_ins/,blas.o library.o) tests/stand_ins/blas.map
$(TESTS)/stand-ins/%:
	$(call say,LINK) $(LINK) -shared -o $@ $(patsubst %.map,-Wl$(COMMA)--version-script=%.map,$^)
test-programs: $(addprefix $(TESTS)/stand-ins/,libcuda.so.1 library.so blas.so)
