# make            build/libvlmtrace.so, build/vlmtrace, and the simulated GPU for `vlmtrace fit`
# make deps       install what the build and the tests need
# make demo       trace a small program to its failure on the simulated GPU
# make test       everything that needs no GPU and no engine
# make layers     check every include and symbol against scripts/layers.ini
# make install    into PREFIX (/usr/local), under DESTDIR
# make dist       tarballs and wheels for glibc 2.28
# make test-engines, test-viewers, test-dist, test-gpu, bench, lint, clean

BUILD := build
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/vlmtrace
PYTHON ?= python3
PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*VLMTRACE_VERSION "\(.*\)"/\1/p' common/base/version.h)
CFLAGS ?= -O2 -g -flto=auto
BASE_CFLAGS := -std=c11 -D_GNU_SOURCE -Wall -Wextra $(if $(WERROR),-Werror)

UNWIND := $(CACHE)/libunwind
# Not a prerequisite: under `sudo make install` it would be looked for in another home.
NEED_DEPS = test -f $(UNWIND)/lib/libunwind.a || \
	{ echo "vlmtrace: $(UNWIND) is missing. Run 'make deps' first." >&2; exit 1; }
PACKAGES := gcc g++ libc6-dev libzstd-dev uthash-dev libjansson-dev libyaml-dev libevent-dev libpng-dev \
	libarchive-dev zlib1g-dev libbz2-dev liblzma-dev nettle-dev dpkg-dev autoconf automake libtool \
	libcmocka-dev python3 python3-venv libjemalloc2 libtcmalloc-minimal4 iproute2 valgrind
RULES := $(BUILD)/objects/built-in.rules
ENGINE_DATA := $(BUILD)/objects/built-in.conf
PLACES := $(BUILD)/objects/built-in.places
PRODUCT_CFLAGS := $(BASE_CFLAGS) -I. -Iinclude -isystem $(UNWIND)/include \
	-DBUILT_IN_RULES='"$(RULES)"' -DBUILT_IN_ENGINES='"$(ENGINE_DATA)"' -DBUILT_IN_PLACES='"$(PLACES)"'

objects = $(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard $(1)))
COMMON := $(call objects,common/*/*.c)
TRACER := $(call objects,interpose/*.c interpose/*/*.c interpose/*/*/*.c)
ANALYZER := $(call objects,analyzer/*.c analyzer/*/*.c analyzer/*/*/*.c)

# libsupc++ is there for its demangler, which is plain C.
DEMANGLER := -l:libsupc++.a
ARCHIVE_NEEDS ?= -l:libz.a -l:libbz2.a -l:liblzma.a -l:libnettle.a
ANALYZER_LIBRARIES := -Wl,--gc-sections -l:libjansson.a -l:libyaml.a -l:libevent.a -l:libpng16.a \
	-l:libarchive.a $(ARCHIVE_NEEDS) -l:libzstd.a $(DEMANGLER) -lresolv -lm -pthread
ANALYZER_PARTS := $(filter-out $(call objects,analyzer/cli/*.c analyzer/doctor/*.c analyzer/fit/*.c analyzer/monitor/*.c analyzer/launcher/*.c),$(ANALYZER))

.PHONY: all install uninstall deps libunwind pythons test test-programs layers lint clean
.DELETE_ON_ERROR:

# The command prints its own manual. A build for another machine is given the page of a native one.
MANUAL ?= $(BUILD)/vlmtrace.1

all: $(BUILD)/libvlmtrace.so $(BUILD)/vlmtrace $(MANUAL)

$(BUILD)/vlmtrace.1: $(BUILD)/vlmtrace
	$< --manual >$@

# Everything but glibc is linked in and hidden, so that nothing displaces the program's own copy.
# Debian's jansson refers to stdin in a way that a library cannot, from a function that is not used.
$(BUILD)/libvlmtrace.so: $(TRACER) $(COMMON) interpose/entry/exports.map
	$(CC) -shared $(CFLAGS) $(LDFLAGS) -o $@ $(TRACER) $(COMMON) $(UNWIND)/lib/libunwind.a -l:libzstd.a \
		-l:libyaml.a -l:libjansson.a -Wl,--wrap=stdin,--defsym=__wrap_stdin=__dso_handle \
		$(DEMANGLER) -static-libgcc -pthread -ldl $(LDLIBS) \
		-Wl,--version-script=interpose/entry/exports.map,--exclude-libs=ALL,--wrap=pipe2 \
		-Wl,--gc-sections,-z,defs,-z,now,-z,nodelete,-z,noexecstack

$(BUILD)/vlmtrace: $(ANALYZER) $(COMMON)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(ANALYZER_LIBRARIES) -ldl $(LDLIBS)

$(BUILD)/objects/%.o: %.c
	@$(NEED_DEPS)
	@mkdir -p $(@D)
	$(CC) $(PRODUCT_CFLAGS) -fPIC -fvisibility=hidden -ffunction-sections -MMD -MP $(CPPFLAGS) \
		$(CFLAGS) -c $< -o $@

# A sanitizer calls dlsym and sigaction before it can run any code of its own making.
$(call objects,interpose/entry/dlsym.c interpose/entry/signals.c interpose/base/loader.c \
	interpose/base/fault_guard.c): override CFLAGS += -fno-sanitize=all
# Link-time optimisation cannot follow the symbols that assembly or --wrap names.
$(call objects,interpose/entry/dlsym.c interpose/cuda/wrappers.c interpose/stacks/native.c common/labels/rules.c \
	common/engines/engines.c common/engines/places.c analyzer/render/html.c analyzer/fit/cards.c \
	analyzer/doctor/allocation_checks.c analyzer/cli/help.c): override CFLAGS += -fno-lto

$(BUILD)/objects/analyzer/render/html.o: $(wildcard analyzer/render/page/*)
$(BUILD)/objects/analyzer/doctor/allocation_checks.o: analyzer/doctor/probe.py
$(BUILD)/objects/analyzer/fit/cards.o: analyzer/fit/cards.json
$(BUILD)/objects/analyzer/cli/help.o: analyzer/cli/manual.man
$(BUILD)/objects/common/labels/rules.o: $(RULES)
$(BUILD)/objects/common/engines/engines.o: $(ENGINE_DATA)
$(BUILD)/objects/common/engines/places.o: $(PLACES)
# The folder is a prerequisite so that adding or removing an engine counts as a change.
$(RULES): $(sort $(wildcard common/engines/*/*.rules)) common/labels/checkpoints.rules common/labels/roles.rules \
		common/labels/general.rules common/engines
	@mkdir -p $(@D)
	awk 1 $(filter %.rules,$^) >$@
$(ENGINE_DATA): common/engines/general.conf $(sort $(wildcard common/engines/*/engine.conf)) \
		common/engines
$(PLACES): $(sort $(wildcard common/engines/*/places.conf)) common/engines
$(ENGINE_DATA) $(PLACES):
	@mkdir -p $(@D)
	awk 'FNR == 1 { print "file " FILENAME } 1' $(filter %.conf,$^) >$@

-include $(patsubst %.o,%.d,$(COMMON) $(TRACER) $(ANALYZER))

deps:
	@scripts/install-packages.sh $(PACKAGES)
	@scripts/build-library.sh libunwind $(UNWIND)

libunwind:
	@scripts/build-library.sh libunwind $(UNWIND)

INSTALLED = $(addprefix "$(DESTDIR)$(PREFIX)"/,bin/vlmtrace lib/libvlmtrace.so include/vlmtrace.h \
	share/man/man1/vlmtrace.1)
install: all
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(BUILD)/vlmtrace
	install -D -t "$(DESTDIR)$(PREFIX)/lib" $(BUILD)/libvlmtrace.so
	install -D -t "$(DESTDIR)$(PREFIX)/lib/vlmtrace-sim" $(STANDIN_LIBRARIES)
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib/vlmtrace-sim/python" $(STANDIN_SCRIPTS)
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" include/vlmtrace.h
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/man/man1" $(MANUAL)

uninstall:
	rm -f $(INSTALLED)
	rm -rf "$(DESTDIR)$(PREFIX)/lib/vlmtrace-sim"

# Every CPython that the frame tests cover; without this they take those on PATH.
pythons:
	@scripts/install-pythons.sh $(CACHE)/python

# Those with the longest tests come first, so that no core is idle at the end.
SUITES = format bounds monitor share report fit hazards preload python fuzz tooling sim abi \
	$(patsubst tests/%,%,$(wildcard tests/gpu/recorded tests/engines/*/recorded))
test: test-programs test-unit
	TEST_BUILD="$(BUILD)" PYTHON_CACHE="$(CACHE)/python" $(PYTHON) tests/run.py $(SUITES)

layers: $(ANALYZER) $(BUILD)/libvlmtrace.so
	@$(PYTHON) scripts/layers.py $(BUILD)/objects --exports $(BUILD)/libvlmtrace.so

lint: layers
	@$(NEED_DEPS)
	scripts/lint.sh $(PRODUCT_CFLAGS)

clean:
	rm -rf $(BUILD)

include sim/sim.mk scripts/dist/dist.mk $(wildcard tests/*/*.mk)
test-programs: all sim preload-programs $(BUILD)/demo/toy_server $(TEST_PROGRAMS)

# `make -j deps test` must finish installing before it compiles.
ifneq ($(filter deps,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif
