# The programs that tests/bounds runs. `make test` runs samples of these two:
# make soak       500 million events at the default cap, and 400 million past the exporter
# make kills      1,000 kills at random moments

BOUNDS := $(BUILD)/bounds
TEST_PROGRAMS += $(addprefix $(BOUNDS)/,server random_server rare_keeper doomed random_calls check_steps)

$(BOUNDS)/%: tests/bounds/programs/%.c tests/bounds/programs/noise.h $(BUILD)/preload/libc10.so \
		$(BUILD)/sim/libcuda.so.1
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -O1 -fno-inline -g -Iinclude -Isim/include -pthread -rdynamic -o $@ $< \
		$(filter %.so %.1,$^) -Wl,-rpath,$(abspath $(BUILD)/preload)

$(BOUNDS)/check_steps: tests/bounds/programs/check_steps.c $(ANALYZER_PARTS) $(COMMON)
	@mkdir -p $(@D)
	$(CC) $(PRODUCT_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(ANALYZER_LIBRARIES)

.PHONY: soak kills
soak: test-programs
	SOAK=1 $(PYTHON) tests/run.py -k Soak bounds monitor
kills: test-programs
	KILLS=1000 $(PYTHON) tests/run.py -k Kills bounds
