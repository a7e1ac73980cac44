# `make fuzz` runs each libFuzzer target for FUZZ_SECONDS, under ASan and UBSan. It needs clang.
# `make test-asan` and `make test-tsan` run the suite on a tracer and an analyzer built with those.

FUZZ_SECONDS ?= 600
FUZZ_TARGETS := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ := $(BUILD)/fuzz
SANITIZED := -O1 -g -fno-omit-frame-pointer -fno-sanitize-recover=all

$(BUILD)/fuzz_%: tests/fuzz/fuzz_%.c tests/fuzz/fuzz.h $(ANALYZER_PARTS) $(COMMON)
	$(CC) $(PRODUCT_CFLAGS) $(CFLAGS) -fsanitize=fuzzer -o $@ $(filter-out %.h,$^) $(ANALYZER_LIBRARIES)

TEST_PROGRAMS += $(FUZZ_TARGETS:%=$(BUILD)/replay/%)
$(BUILD)/replay/%: tests/fuzz/fuzz_%.c tests/fuzz/replay.c tests/fuzz/fuzz.h $(ANALYZER_PARTS) $(COMMON)
	@mkdir -p $(@D)
	$(CC) $(PRODUCT_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter-out %.h,$^) $(ANALYZER_LIBRARIES)

.PHONY: fuzz fuzz-build test-asan test-tsan
fuzz: $(FUZZ_TARGETS:%=fuzz-%)
fuzz-build:
	$(MAKE) BUILD=$(FUZZ) CC=clang CFLAGS="$(SANITIZED) -fsanitize=fuzzer-no-link,address,undefined" \
		$(FUZZ_TARGETS:%=$(FUZZ)/fuzz_%)
	$(PYTHON) -m tests.fuzz.seeds $(FUZZ)/corpus
fuzz-%: fuzz-build
	cd $(FUZZ) && ./fuzz_$* -max_total_time=$(FUZZ_SECONDS) -max_len=32768 -timeout=10 \
		-verbosity=0 -print_final_stats=1 -artifact_prefix=$*- corpus/$*

# A sanitizer's report ends its process with a status that no test expects. The fuzzers
# look for leaks; here, other people's programs run under the preload too.
NO_HANDLERS := handle_segv=0:handle_sigbus=0:handle_sigfpe=0
sanitized_test = TEST_SANITIZER=$$($(CC) -print-file-name=lib$1.so) \
	ASAN_OPTIONS=exitcode=98:detect_leaks=0:$(NO_HANDLERS):verify_asan_link_order=0 \
	UBSAN_OPTIONS=exitcode=98 \
	TSAN_OPTIONS=exitcode=98:halt_on_error=1:die_after_fork=0:report_thread_leaks=0:$(NO_HANDLERS):atexit_sleep_ms=0:suppressions=$(CURDIR)/tests/fuzz/tsan.suppressions \
	$(MAKE) BUILD=$(BUILD)/$1 CFLAGS="$(SANITIZED) -fsanitize=$2" $3 test
test-asan:
	$(call sanitized_test,asan,address$(comma)undefined)
test-tsan:
	$(call sanitized_test,tsan,thread,LDFLAGS="-fPIC tests/fuzz/tsan_keys.c -Xlinker --wrap=pthread_key_create")
comma := ,
