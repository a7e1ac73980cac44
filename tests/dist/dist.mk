# `make test-dist` tests what users install: the tarballs, the wheels, pip from git, `make install`.
# `make test-bare` runs the README's commands in a new Debian root. It needs root.

.PHONY: deps-test-dist test-dist test-bare
test-dist: deps-test-dist all sim $(ARCHS:%=dist-programs-%)
	ENGINE_CACHE="$(ENGINE_CACHE)" DIST_CACHE="$(CACHE)/dist" \
		$(PYTHON) tests/run.py $(addprefix -k ,$(ONLY)) dist

# Once, and after dist, which installs packages too: apt takes one caller at a time.
deps-test-dist: dist
	@scripts/install-packages.sh clang git qemu-user-static

dist-programs-%: dist-%
	@$(MAKE) -s sim preload-programs BUILD=$(BUILD)/$* CC=$(CACHE)/dist/$*/cc AR=$*-linux-gnu-ar CUDA_HOME=none

test-bare:
	@scripts/install-packages.sh debootstrap
	tests/dist/bare_debian.sh
