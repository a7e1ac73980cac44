# What tests/report preloads into the analyzer.

TEST_PROGRAMS += $(BUILD)/report/failing_allocator.so
$(BUILD)/report/failing_allocator.so: tests/report/failing_allocator.c
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -O1 -shared -fPIC -o $@ $<
