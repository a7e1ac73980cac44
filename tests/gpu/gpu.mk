# `make test-gpu`: checks on a real GPU. It uses the tracer as already built and compiles only its
# own programs. OTHER_CUDARTS names more runtimes to check: paths to libcudart.so.N files.

NVCC ?= $(or $(shell command -v nvcc),$(wildcard /usr/local/cuda/bin/nvcc))
OTHER_CUDARTS ?=
GPU_BUILD := $(BUILD)/gpu
TOOLKIT := $(abspath $(dir $(realpath $(NVCC)))..)
TOOLKIT_CC = $(CC) $(BASE_CFLAGS) $(CFLAGS) -I. -isystem $(TOOLKIT)/include -pthread
TOOLKIT_LIB := $(TOOLKIT)/lib64
STATIC_CUDART := $(TOOLKIT_LIB)/libcudart_static.a -ldl -lrt -lstdc++
SHARED_CUDARTS := $(wildcard $(TOOLKIT_LIB)/libcudart.so) $(abspath $(OTHER_CUDARTS))

GPU_PROGRAMS := $(addprefix $(GPU_BUILD)/,driver_log.so queries lifetimes accounting \
	runtime_calls.static)

$(GPU_BUILD)/driver_log.so: tests/gpu/probes/driver_log.c
	@mkdir -p $(@D)
	$(TOOLKIT_CC) -shared -fPIC -o $@ $< -ldl

$(GPU_BUILD)/%: tests/gpu/probes/%.c tests/gpu/probes/probe.h
	@mkdir -p $(@D)
	$(TOOLKIT_CC) -o $@ $< -L$(TOOLKIT_LIB)/stubs -lcuda -ldl

$(GPU_BUILD)/%.static: tests/gpu/probes/%.c tests/gpu/probes/probe.h
	@mkdir -p $(@D)
	$(TOOLKIT_CC) -o $@ $< $(STATIC_CUDART)

define gpu_rules_for_cudart
GPU_PROGRAMS += $(GPU_BUILD)/runtime_calls.$(notdir $1)
$(GPU_BUILD)/%.$(notdir $1): tests/gpu/probes/%.c tests/gpu/probes/probe.h
	@mkdir -p $$(@D)
	$$(TOOLKIT_CC) -o $$@ $$< $1 -Wl,-rpath,$(dir $1) -ldl
endef
$(foreach cudart,$(SHARED_CUDARTS),$(eval $(call gpu_rules_for_cudart,$(cudart))))

.PHONY: gpu-programs
gpu-programs: $(GPU_PROGRAMS)
