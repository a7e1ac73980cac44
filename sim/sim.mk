# `make sim` builds the simulated GPU, with only a C compiler. See docs/development/simulator.md.

SIM := $(BUILD)/sim
SIM_RUNTIMES := 11.0 12 13
SIM_VERSION_11.0 := 11080
SIM_VERSION_12 := 12090
SIM_VERSION_13 := 13000
SIM_LIBRARIES := $(addprefix $(SIM)/,libcuda.so.1 libnvidia-ml.so.1 libcudart_static.a \
	$(SIM_RUNTIMES:%=libcudart.so.%))

SIM_HEADERS := $(wildcard sim/*/*.h)
SIM_DRIVER_SOURCES := $(wildcard sim/driver/*.c sim/common/*.c)
SIM_RUNTIME_SOURCES := $(wildcard sim/runtime/*.c)
SIM_CC = $(CC) $(BASE_CFLAGS) $(filter -O% -g,$(CFLAGS)) -Isim/include -fPIC -fno-strict-aliasing -pthread

# $(call sim_link,VERSION_SCRIPT): compiles and links the C files among the prerequisites.
sim_link = $(SIM_CC) -shared -Wl,-Bsymbolic,-z,defs,-z,nodelete,-soname,$(@F) \
	-Wl,--version-script=$(1) -o $@ $(filter %.c,$^) -ldl

.PHONY: sim
sim: $(SIM_LIBRARIES)

$(SIM)/libcuda.so.1: $(SIM_DRIVER_SOURCES) $(SIM_HEADERS)
	@mkdir -p $(@D)
	$(call sim_link,sim/driver/exports.map)

$(SIM)/libnvidia-ml.so.1: sim/nvml/nvml.c $(wildcard sim/common/*.c) $(SIM_HEADERS)
	@mkdir -p $(@D)
	$(call sim_link,sim/nvml/exports.map)

$(SIM)/libcudart.so.%: $(SIM_RUNTIME_SOURCES) $(SIM_HEADERS)
	@mkdir -p $(SIM)/objects
	@echo '$(@F) { global: cuda*; __cuda*; local: *; };' >$(SIM)/objects/$(@F).map
	$(call sim_link,$(SIM)/objects/$(@F).map) -DCUDART_VERSION=$(SIM_VERSION_$*)

$(SIM)/libcudart_static.a: $(SIM_RUNTIME_SOURCES) $(SIM_HEADERS)
	@mkdir -p $(SIM)/objects
	$(SIM_CC) -fvisibility=hidden -r -nostdlib -o $(SIM)/objects/cudart.o $(SIM_RUNTIME_SOURCES)
	$(AR) rcs $@ $(SIM)/objects/cudart.o

# What `vlmtrace fit` and the engines' tests run on: the same, with stand-ins for NVIDIA's other
# libraries. It lies beside libvlmtrace.so.
STANDINS := $(BUILD)/vlmtrace-sim
STANDIN_LIBRARIES := $(addprefix $(STANDINS)/,redirect.so guard.so libcuda.so.1 libnvidia-ml.so.1 \
	libcudart-12.so libcudart-13.so $(patsubst %,lib%-any.so,cublas cublasLt cudnn nccl))
STANDIN_SCRIPTS := $(patsubst sim/%,$(STANDINS)/%,$(wildcard sim/python/*.py))
all: $(STANDIN_LIBRARIES) $(STANDIN_SCRIPTS)

$(STANDINS)/libcuda.so.1: $(SIM_DRIVER_SOURCES) sim/standins/cuda.c $(SIM)/objects/driver_names.c
$(STANDINS)/libnvidia-ml.so.1: sim/nvml/nvml.c $(wildcard sim/common/*.c)
$(STANDINS)/libcudart-12.so $(STANDINS)/libcudart-13.so: $(SIM_RUNTIME_SOURCES) \
	sim/standins/cudart.c sim/standins/turbomind.c sim/common/card.c
$(filter %-any.so,$(STANDIN_LIBRARIES)): $(STANDINS)/lib%-any.so: sim/standins/%.c
$(STANDINS)/redirect.so: $(addprefix sim/loader/,redirect.c stub.c exports.c)
$(STANDINS)/guard.so: sim/loader/guard.c

$(STANDIN_LIBRARIES): $(SIM_HEADERS) sim/standins/exports.map
	@mkdir -p $(@D)
	$(call sim_link,sim/standins/exports.map) -DCUDART_VERSION=$(if $(filter %-12.so,$@),12090,13000)

$(STANDINS)/python/%.py: sim/python/%.py
	@install -D -m 644 $< $@

$(SIM)/objects/driver_names.c: sim/standins/driver_names.txt
	@mkdir -p $(@D)
	awk '!/^#/ { for (i = 1; i <= NF; i++) { status = sub(/!/, "", $$i) ? 801 : 0; \
		print "__attribute__((weak)) int " $$i "(void) { return " status "; }" } }' $< >$@
