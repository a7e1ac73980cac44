# `make accuracy` scores the diagnosis on programs made from seeds, on the simulated GPU.
# `make accuracy-quick` is a small part of that, and fails below its thresholds.
# ACCURACY takes the options of `python3 -m tests.accuracy --help`.

ACCURACY_THRESHOLDS ?= --min-right 90 --max-wrong 3 --min-fixed 90 --max-without-fix 1 \
	--max-false-alarms 0 --max-least-too-high 0
SCORE = TEST_BUILD="$(BUILD)" ENGINE_CACHE="$(ENGINE_CACHE)" CC="$(CC)" CXX="$(CXX)" \
	$(PYTHON) -m tests.accuracy

.PHONY: accuracy accuracy-quick
accuracy: all sim
	$(SCORE) $(ACCURACY)

accuracy-quick: all sim
	$(SCORE) --failures 50 --healthy 20 $(ACCURACY_THRESHOLDS) $(ACCURACY)
