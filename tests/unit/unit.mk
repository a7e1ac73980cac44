# Unit tests of common/, with cmocka: one program for each tests/unit/test_*.c.

UNIT_PROGRAMS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))

$(BUILD)/unit/%: tests/unit/%.c tests/unit/unit.h $(COMMON)
	@mkdir -p $(@D)
	$(CC) $(PRODUCT_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< $(COMMON) $(DEMANGLER) -ljansson -lyaml -lcmocka

$(BUILD)/unit/test_ledger: private override LDFLAGS += -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc

.PHONY: test-unit
test-unit: $(UNIT_PROGRAMS)
	@set -e; for program in $^; do $$program; done
