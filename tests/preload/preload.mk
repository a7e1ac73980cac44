# The programs that tests/preload runs. They link against the simulated GPU, unless `make test-gpu`
# sets these four variables to NVIDIA's libraries.

PRELOAD_BUILD ?= $(BUILD)/preload
PRELOAD_DRIVER ?= $(BUILD)/sim/libcuda.so.1
PRELOAD_RUNTIMES ?= $(addprefix $(BUILD)/sim/libcudart.so.,11.0 12 13)
PRELOAD_STATIC_RUNTIME ?= $(BUILD)/sim/libcudart_static.a

PRELOAD_SOURCE := tests/preload/programs
PRELOAD_HEADERS := $(wildcard $(PRELOAD_SOURCE)/*.h sim/include/*.h include/vlmtrace.h)
PER_THREAD := -DCUDA_API_PER_THREAD_DEFAULT_STREAM
cudart_major = $(word 3,$(subst ., ,$(notdir $1)))
cudart_version = -DCUDART_VERSION=$(call cudart_major,$1)080

# $1 the output's name, $2 its source's, $3 the libraries that it links, $4 more flags.
# Every frame is kept and exported, so that a test can name the stack that it expects.
define preload_rule
PRELOAD_PROGRAMS += $(PRELOAD_BUILD)/$1
$(PRELOAD_BUILD)/$1: $(PRELOAD_SOURCE)/$2.c $3 $(PRELOAD_HEADERS)
	@mkdir -p $$(@D)
	$$(CC) $$(BASE_CFLAGS) -O0 -g -Iinclude -Isim/include -pthread -rdynamic \
		-o $$@ $$< $3 $4 -ldl
endef
preload_program = $(eval $(call preload_rule,$1,$2,$3,$4))

$(foreach name,lookup plugin_host run_local,$(call preload_program,$(name),$(name)))

$(foreach name,churn devices driver_memory endings graphs guest new_forms phases pools unwinding \
	virtual_memory workers,\
	$(call preload_program,$(name),$(name),$(PRELOAD_DRIVER)))
$(foreach name,driver_memory graphs,\
	$(call preload_program,$(name).per_thread,$(name),$(PRELOAD_DRIVER),$(PER_THREAD)))

runtime_programs = $(foreach name,runtime_memory runtime_failures,\
	$(call preload_program,$(name).$1,$(name),$2,$3))
$(foreach runtime,$(PRELOAD_RUNTIMES),\
	$(call runtime_programs,$(call cudart_major,$(runtime)),$(runtime),$(call cudart_version,$(runtime)))\
	$(call preload_program,plugin.$(call cudart_major,$(runtime)).so,plugin,$(runtime),-shared -fPIC))
PRELOAD_FIRST_RUNTIME := $(firstword $(PRELOAD_RUNTIMES))
$(call runtime_programs,per_thread,$(PRELOAD_FIRST_RUNTIME),\
	$(call cudart_version,$(PRELOAD_FIRST_RUNTIME)) $(PER_THREAD))
STATIC_RUNTIME_NEEDS := -lrt $(if $(filter $(BUILD)/%,$(PRELOAD_STATIC_RUNTIME)),,-lstdc++)
$(call runtime_programs,static,$(PRELOAD_STATIC_RUNTIME),$(STATIC_RUNTIME_NEEDS))

$(call preload_program,future_driver.so,future_driver,,-shared -fPIC)

C10_SONAME := -Wl,-soname,libc10.so
C10_RPATH := -Wl,-rpath,$(abspath $(PRELOAD_BUILD))
$(call preload_program,libc10.so,c10,,-shared -fPIC $(C10_SONAME))
$(call preload_program,tensors,tensors,$(PRELOAD_BUILD)/libc10.so $(PRELOAD_DRIVER),$(C10_RPATH))
$(call preload_program,tensors.so,tensors,$(PRELOAD_BUILD)/libc10.so $(PRELOAD_DRIVER),\
	-shared -fPIC $(C10_RPATH))

# With a toolkit, NVIDIA's own runtime is tested too, as far as it runs on the simulated driver.
CUDA_HOME ?= /usr/local/cuda
NVIDIA_RUNTIME := $(wildcard $(CUDA_HOME)/lib64/libcudart.so)
NVIDIA_RPATH := -Wl,--disable-new-dtags,-rpath,$(CUDA_HOME)/lib64
$(if $(NVIDIA_RUNTIME),\
	$(call preload_program,runtime_table.shared,runtime_table,$(NVIDIA_RUNTIME),$(NVIDIA_RPATH)))
$(if $(wildcard $(CUDA_HOME)/lib64/libcudart_static.a),\
	$(call preload_program,runtime_table.static,runtime_table,$(CUDA_HOME)/lib64/libcudart_static.a,\
		-lrt -lstdc++))

.PHONY: preload-programs
preload-programs: $(PRELOAD_PROGRAMS)
