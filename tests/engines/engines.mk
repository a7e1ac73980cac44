# `make test-engines` runs real engines on the simulated GPU, under the tracer. Each engine is a
# folder here, and installs itself into $(CACHE)/engines. See docs/development/simulator.md.
# ONLY=WORD keeps to the tests whose names contain it.

ENGINES ?= transformers llama.cpp
ENGINE_CACHE ?= $(abspath $(CACHE))/engines

$(BUILD)/engines/witness.so: tests/engines/transformers/witness.c
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -O1 -shared -fPIC -o $@ $<

.PHONY: test-engines
test-engines: all sim $(BUILD)/engines/witness.so
	ENGINE_CACHE="$(ENGINE_CACHE)" CC="$(CC)" CXX="$(CXX)" \
		$(PYTHON) tests/run.py $(addprefix -k ,$(ONLY)) $(addprefix engines/,$(subst .,_,$(ENGINES)))
