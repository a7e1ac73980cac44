# `make test-gpu`: checks on a real GPU. It uses the tracer and the analyzer as already built, and
# compiles only its own programs, against the toolkit that nvcc belongs to (12.5 or later).
# The tarball has some of them built, for a machine with no toolkit.
# OTHER_CUDARTS adds runtimes of other major versions: paths to libcudart.so.N files.

NVCC ?= $(or $(shell command -v nvcc),$(wildcard /usr/local/cuda/bin/nvcc))
OTHER_CUDARTS ?=

GPU_BUILD := $(BUILD)/gpu
TOOLKIT := $(if $(NVCC),$(abspath $(dir $(realpath $(NVCC)))..))
TOOLKIT_DRIVER := $(TOOLKIT)/lib64/stubs/libcuda.so
TOOLKIT_STATIC_CUDART := $(TOOLKIT)/lib64/libcudart_static.a
GPU_CUDARTS := $(wildcard $(TOOLKIT)/lib64/libcudart.so.1[2-9]) $(abspath $(OTHER_CUDARTS))
PROBE_CC = $(CC) $(BASE_CFLAGS) $(CFLAGS) -I. -isystem $(TOOLKIT)/include -pthread
PROBE_HEADERS := tests/gpu/probes/probe.h tests/preload/programs/check.h

# $1 the output's name, $2 its source's, $3 the flags that link it.
define probe_rule
GPU_PROBES += $(GPU_BUILD)/probes/$1
$(GPU_BUILD)/probes/$1: tests/gpu/probes/$2.c $(PROBE_HEADERS)
	@mkdir -p $$(@D)
	$$(PROBE_CC) -o $$@ $$< $3 -ldl
endef
probe = $(eval $(call probe_rule,$1,$2,$3))

$(foreach name,accounting lifetimes queries,$(call probe,$(name),$(name),$(TOOLKIT_DRIVER)))
$(call probe,driver_log.so,driver_log,-shared -fPIC)
$(call probe,runtime_calls.static,runtime_calls,$(TOOLKIT_STATIC_CUDART) -lrt -lstdc++)
$(foreach cudart,$(GPU_CUDARTS),\
	$(call probe,runtime_calls.$(word 3,$(subst ., ,$(notdir $(cudart)))),runtime_calls,$(cudart)))

.PHONY: gpu-programs test-gpu
gpu-programs: $(GPU_PROBES)
	@$(MAKE) --no-print-directory preload-programs PRELOAD_BUILD=$(GPU_BUILD)/programs \
		PRELOAD_DRIVER=$(TOOLKIT_DRIVER) PRELOAD_RUNTIMES="$(strip $(GPU_CUDARTS))" \
		PRELOAD_STATIC_RUNTIME=$(TOOLKIT_STATIC_CUDART)

test-gpu: export GPU_TEST_CUDARTS = $(GPU_CUDARTS)
test-gpu:
	@if ! reason=$$($(PYTHON) tests/gpu/machine.py); then echo "test-gpu skipped: $$reason"; \
	elif [ -z "$(NVCC)" ] && [ ! -d tests/gpu/prebuilt ]; then \
		echo "test-gpu skipped: there is no nvcc; set NVCC, or run it from the tarball"; \
	elif [ ! -e $(BUILD)/libvlmtrace.so ] || [ ! -e $(BUILD)/vlmtrace ]; then \
		echo "test-gpu needs a built tree: run make first" >&2; exit 1; \
	else rm -rf $(GPU_BUILD)/traces && $(if $(NVCC),$(MAKE) -s -j$$(nproc) gpu-programs &&) \
		$(BUILD)/vlmtrace doctor --python $(PYTHON) && $(PYTHON) tests/run.py gpu; fi
