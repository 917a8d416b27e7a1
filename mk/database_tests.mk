# What the tests that edit a database need.

$(OBJ)/tests/integration/cache.o: $(GEN)/schema/migrations.inc

$(TESTS)/set-checksums: $(OBJ)/tests/support/set_checksums.o $(PROTO_A)
	$(call say,LINK) $(LINK) -o $@ $^ -lsqlite3
test-programs: $(TESTS)/set-checksums
