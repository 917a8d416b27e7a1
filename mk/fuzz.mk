# libFuzzer's targets. `make fuzz` builds them with clang, in a BUILD of their own.

FUZZERS := $(patsubst tests/fuzz/%.c,$(TESTS)/fuzz-%,$(wildcard tests/fuzz/*.c))

$(TESTS)/fuzz-list: $(call objects,client/formats/*.c)
$(TESTS)/fuzz-frame: $(CLIENT_OBJECTS)
$(FUZZERS): $(TESTS)/fuzz-%: $(OBJ)/tests/fuzz/%.o $(DAEMON_A) $(PROTO_A)
	$(call say,LINK) $(LINK) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(filter %.a,$^) -lcsv -lz $(DAEMON_LIBS)

.PHONY: fuzzers
fuzzers: $(FUZZERS)
