# `make dist` puts a tarball and a wheel for each of ARCHS in build/dist.
# See docs/development/tests.md.

ARCHS ?= x86_64 aarch64
DIST := $(abspath $(BUILD))/dist

.PHONY: dist dist-files
dist: $(ARCHS:%=dist-%)
	@ls $(DIST)/*

$(ARCHS:%=dist-%): dist-%: deps $(CACHE)/packager/bin/hatchling $(MANUAL)
	@scripts/dist/toolchain.sh $* $(CACHE)/dist/$*
	@$(MAKE) -s dist-files ARCH=$* DIST=$(DIST) BUILD=$(BUILD)/$* MANUAL=$(MANUAL) \
		CC=$(CACHE)/dist/$*/cc AR=$*-linux-gnu-ar UNWIND=$(CACHE)/dist/$* ARCHIVE_NEEDS=-l:libz.a \
		CFLAGS="-O2 -flto=auto -fstack-protector-strong" LDFLAGS=-Wl,-z,relro

$(CACHE)/packager/bin/hatchling:
	$(PYTHON) -m venv $(CACHE)/packager
	$(CACHE)/packager/bin/pip install -q hatchling

# The rest runs once for each ARCH, with its toolchain.
RELEASE = vlmtrace-$(VERSION)-linux-$(ARCH)
STAGE = $(abspath $(BUILD))/$(RELEASE)
DRIVER_PROGRAMS := lookup driver_memory driver_memory.per_thread graphs graphs.per_thread pools \
	virtual_memory devices endings
GPU_TEST_FILES = include tests/*.py tests/sim/*.py sim/include tests/gpu/*.* tests/gpu/probes \
	tests/preload

dist-files: all $(DRIVER_PROGRAMS:%=$(BUILD)/preload/%)
	rm -rf $(STAGE)
	@$(MAKE) --no-print-directory install PREFIX=$(STAGE) DESTDIR=
	cp scripts/dist/tarball.md $(STAGE)/README.md
	cp -R LICENSE CHANGELOG.md docs $(UNWIND)/share/licenses $(STAGE)
	cp scripts/dist/gcc-runtime.txt $(STAGE)/licenses
	cp scripts/dist/tarball.mk $(STAGE)/Makefile
	tar -c --exclude=__pycache__ $(GPU_TEST_FILES) | tar -x -C $(STAGE)
	install -D -t $(STAGE)/tests/gpu/prebuilt $(DRIVER_PROGRAMS:%=$(BUILD)/preload/%)
	mkdir -p $(DIST)
	tar -czf $(DIST)/$(RELEASE).tar.gz --owner=0 --group=0 --numeric-owner -C $(BUILD) $(RELEASE)
	WHEEL_STAGE=$(STAGE) WHEEL_PLATFORM=manylinux_2_28_$(ARCH) \
		$(CACHE)/packager/bin/hatchling build --target wheel --directory $(DIST)
