# `make test-viewers` opens the reports and the exports in the programs that people use for them.

.PHONY: deps-viewers test-viewers
deps-viewers:
	@scripts/install-packages.sh chromium fonts-dejavu-core cmark-gfm tmux libdevel-nytprof-perl

test-viewers: deps-viewers all sim $(BUILD)/bounds/server
	ENGINE_CACHE="$(ENGINE_CACHE)" $(PYTHON) tests/run.py $(addprefix -k ,$(ONLY)) viewers
