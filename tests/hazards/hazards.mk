# The programs that tests/hazards runs: one for each way in which a guest could do harm.

HAZARDS := $(BUILD)/hazards
HAZARD_SOURCE := tests/hazards/programs
HAZARD_DRIVER := $(BUILD)/sim/libcuda.so.1
HAZARD_NEEDS := $(HAZARD_DRIVER) $(wildcard $(HAZARD_SOURCE)/*.h tests/preload/programs/*.h)
HAZARD_CC = mkdir -p $(@D) && $(CC) $(BASE_CFLAGS) -O0 -g -Iinclude -Isim/include -pthread -o $@ $<
HAZARD_CXX = mkdir -p $(@D) && $(CXX) -Wall -Wextra $(if $(WERROR),-Werror) -g -pthread -o $@ $<

HAZARD_LIBRARIES := early hung_disk hung_nvml library no_mappings shim
TEST_PROGRAMS += $(addprefix $(HAZARDS)/,first.so second.so shim.so no_mappings.so hung_disk.so \
	hung/libnvidia-ml.so.1 \
	$(filter-out $(HAZARD_LIBRARIES),$(basename $(notdir $(wildcard $(HAZARD_SOURCE)/*.c*)))))

$(HAZARDS)/%: $(HAZARD_SOURCE)/%.c $(HAZARD_NEEDS)
	$(HAZARD_CC) -rdynamic $(HAZARD_DRIVER) -ldl
$(HAZARDS)/%.so: $(HAZARD_SOURCE)/%.c $(HAZARD_NEEDS)
	$(HAZARD_CC) -shared -fPIC $(HAZARD_DRIVER)
$(HAZARDS)/first.so $(HAZARDS)/second.so: $(HAZARDS)/%.so: $(HAZARD_SOURCE)/library.c $(HAZARD_NEEDS)
	$(HAZARD_CC) -shared -fPIC -DNAME=$* -DSIZE=$(if $(filter first,$*),1024,2048) $(HAZARD_DRIVER)
$(HAZARDS)/hung/libnvidia-ml.so.1: $(HAZARD_SOURCE)/hung_nvml.c
	$(HAZARD_CC) -shared -fPIC
$(HAZARDS)/outside_main: $(HAZARD_SOURCE)/outside_main.c $(HAZARDS)/early.so
	$(HAZARD_CC) -Wl,--no-as-needed $(abspath $(HAZARDS)/early.so) -Wl,-rpath-link,$(BUILD)/sim
$(HAZARDS)/on_demand: $(HAZARD_SOURCE)/on_demand.c $(HAZARD_NEEDS) $(BUILD)/preload/libc10.so
	$(HAZARD_CC) -rdynamic $(filter %.so %.1,$^) -Wl,-rpath,$(abspath $(BUILD)/preload)
$(HAZARDS)/shim.so: $(HAZARD_SOURCE)/shim.cpp
	$(HAZARD_CXX) -shared -fPIC -ldl
$(HAZARDS)/throwing: $(HAZARD_SOURCE)/throwing.cpp $(HAZARD_DRIVER)
	$(HAZARD_CXX) $(HAZARD_DRIVER)
