# `make accuracy` scores the diagnosis on programs made from seeds, and then the fixes and the
# headroom on real engines, all on the simulated GPU. It takes over an hour.
# `make accuracy-quick` is a small part of that. Its thresholds are the score in the manual, with
# room for a seed or two that come out differently from run to run.
# ACCURACY takes the options of `python3 -m tests.accuracy --help`, and ENGINE_ACCURACY those of
# `python3 -m tests.accuracy.engines --help`.

ACCURACY_THRESHOLDS ?= --min-right 92 --max-wrong 4 --min-fixed 90 --max-without-fix 1 \
	--max-false-alarms 0 --max-least-too-high 0
JUDGE_PYTHON = TEST_BUILD="$(BUILD)" ENGINE_CACHE="$(ENGINE_CACHE)" CC="$(CC)" CXX="$(CXX)" $(PYTHON)

.PHONY: accuracy accuracy-quick
accuracy: all sim
	$(JUDGE_PYTHON) -m tests.accuracy $(ACCURACY)
	$(JUDGE_PYTHON) -m tests.accuracy.engines $(ENGINE_ACCURACY)
	$(JUDGE_PYTHON) -m tests.accuracy.headroom

accuracy-quick: all sim
	$(JUDGE_PYTHON) -m tests.accuracy --failures 50 --healthy 20 $(ACCURACY_THRESHOLDS) $(ACCURACY)

# The judge's own tests, and the fixed programs of known/.
.PHONY: test-accuracy
test-accuracy: all sim
	$(JUDGE_PYTHON) tests/run.py $(addprefix -k ,$(ONLY)) accuracy
