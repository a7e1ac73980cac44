TEST_PROGRAMS += $(BUILD)/format/truncations

$(BUILD)/format/truncations: tests/format/truncations.c tests/fuzz/fuzz.h $(ANALYZER_PARTS) $(COMMON)
	@mkdir -p $(@D)
	$(CC) $(PRODUCT_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter-out %.h,$^) $(ANALYZER_LIBRARIES)
