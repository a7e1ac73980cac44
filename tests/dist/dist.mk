# `make test-dist` tests what users install: the tarballs, the wheels, pip from git, `make install`.
# `make test-bare` runs the README's commands in a new Debian root. It needs root.

.PHONY: test-dist test-bare
test-dist: dist all sim $(ARCHS:%=dist-programs-%)
	ENGINE_CACHE="$(ENGINE_CACHE)" DIST_CACHE="$(CACHE)/dist" \
		$(PYTHON) tests/run.py $(addprefix -k ,$(ONLY)) dist

dist-programs-%: dist-%
	@scripts/install-packages.sh clang git qemu-user-static
	@$(MAKE) -s sim preload-programs BUILD=$(BUILD)/$* CC=$(CACHE)/dist/$*/cc AR=$*-linux-gnu-ar CUDA_HOME=none

test-bare:
	@scripts/install-packages.sh debootstrap
	tests/dist/bare_debian.sh
