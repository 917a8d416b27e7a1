test-programs:
	mkdir -p $(BUILD)/tests; touch $(BUILD)/tests/x
