# `make bench` measures speed and size; ONLY="NAME..." picks some.
# See docs/development/performance.md.
# BENCH_PYTHON=PATH runs the PyTorch ones with that Python, on the real GPU.
# BENCH_CYCLES=N is how often the tracer and its peer take turns.

BENCH := $(BUILD)/bench
BENCH_CC = mkdir -p $(@D) && $(CC) $(BASE_CFLAGS) -O2 -g -pthread -o $@ $<

$(BENCH)/libcuda.so.1: tests/bench/null_driver.c
	$(BENCH_CC) -shared -fPIC -Wl,-soname,$(@F)
$(BENCH)/calls: tests/bench/calls.c $(BENCH)/libcuda.so.1
	$(BENCH_CC) -isystem $(UNWIND)/include $(BENCH)/libcuda.so.1 $(UNWIND)/lib/libunwind.a
$(BENCH)/%.so: tests/bench/%.c
	$(BENCH_CC) -shared -fPIC

.PHONY: bench
bench: all sim $(BENCH)/calls $(BUILD)/bounds/server $(BENCH)/counting.so $(BENCH)/switch.so \
		$(BENCH)/looks.so
	@ENGINE_CACHE="$(ENGINE_CACHE)" $(PYTHON) -m tests.bench.run $(ONLY)
