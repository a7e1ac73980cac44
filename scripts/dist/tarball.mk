# `make test-gpu` checks this release on a real GPU. It needs only Python; with a compiler and the
# CUDA toolkit, it also tests NVIDIA's runtimes.

BUILD := build
PYTHON ?= python3
CFLAGS ?= -O2
BASE_CFLAGS := -std=c11 -D_GNU_SOURCE

test-gpu: $(BUILD)/libvlmtrace.so $(BUILD)/vlmtrace

$(BUILD)/libvlmtrace.so: lib/libvlmtrace.so
$(BUILD)/vlmtrace: bin/vlmtrace
$(BUILD)/libvlmtrace.so $(BUILD)/vlmtrace:
	@mkdir -p $(@D) && cp $^ $@

include tests/preload/preload.mk tests/gpu/gpu.mk
