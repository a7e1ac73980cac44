# `make demo` traces a toy server to its failure on a simulated 24 GiB GPU.

DEMO := $(BUILD)/demo

$(DEMO)/toy_server: tests/demo/toy_server.c include/vlmtrace.h $(BUILD)/sim/libcudart.so.13
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -O0 -g -Iinclude -Isim/include -o $@ $< \
		$(BUILD)/sim/libcudart.so.13 -ldl

.PHONY: demo
demo: all sim $(DEMO)/toy_server
	@rm -rf $(DEMO)/traces $(DEMO)/books
	@echo
	SIM_GPUS=24GiB SIM_BOOKS=$(DEMO)/books LD_LIBRARY_PATH=$(BUILD)/sim \
		VLMTRACE_DIR=$(DEMO)/traces VLMTRACE_RULES=tests/demo/toy_server.rules \
		LD_PRELOAD=$(abspath $(BUILD))/libvlmtrace.so $(DEMO)/toy_server; test $$? = 1
	@echo
	$(BUILD)/vlmtrace report $(DEMO)/traces --holders 3
	@echo
	@echo "The other commands read this trace too, as in: $(BUILD)/vlmtrace report $(DEMO)/traces -o report.html"
