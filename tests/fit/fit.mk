# `make test-fit` holds `vlmtrace fit` to vLLM's logs from real cards, and tries it on each engine.
# FIT takes the options of `python3 -m tests.fit.real --help`.

.PHONY: test-fit
test-fit: all
	TEST_BUILD="$(BUILD)" ENGINE_CACHE="$(ENGINE_CACHE)" $(PYTHON) -m tests.fit.real $(FIT)
	$(MAKE) test-engines ENGINES=fit
