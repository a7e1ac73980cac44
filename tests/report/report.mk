# What tests/report preloads into the analyzer, and links into it.

TEST_PROGRAMS += $(BUILD)/report/failing_allocator.so
$(BUILD)/report/failing_allocator.so: tests/report/failing_allocator.c
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -O1 -shared -fPIC -o $@ $<

TEST_PROGRAMS += $(BUILD)/report/shuffled_causes
$(BUILD)/report/shuffled_causes: tests/report/shuffled_causes.c $(ANALYZER) $(COMMON)
	@mkdir -p $(@D)
	$(CC) $(PRODUCT_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(ANALYZER_LIBRARIES) -ldl $(LDLIBS)
