"""Reads a fix that is only in words, as in a report whose fixes have no `change`."""

import re

from tests.accuracy import truth
from tests.support import GIB, MIB

SIZE = r"([\d.]+) ?([MG])iB"


def _bytes(found):
    return float(found[1]) * {"M": MIB, "G": GIB}[found[2]]


def _percent(found, *_):
    return int(found[1]) / 100


def _staying(found, _, bench):
    return _bytes(found) / truth.weights_bytes(bench)


def _cache_left(found, report, _):
    cache_bytes = report["devices"][0]["phases"]["kv_cache"]
    return cache_bytes and 1 - _bytes(found) / cache_bytes


def _limit_growth(found, _, bench):
    settings = truth.without(bench.case, [])
    return settings["limit_mib"] and float(found[1]) * settings["gpu_mib"] / settings["limit_mib"]


# A pattern, the kinds of change that the words allow, and the factor or a function that finds it.
_MEANINGS = (
    (r"bout (\d+)% of this input", "scale-batch scale-input", _percent),
    (r"about (\d+)% of these", "scale-batch chunk scale-input", _percent),
    (rf'max_memory=\{{0: "{SIZE}', "offload-weights", _staying),
    (rf"Shrink the KV cache by {SIZE}", "scale-kv-cache", _cache_left),
    (r"memory_fraction.* to about (\d\.\d+)", "raise-limit", _limit_growth),
    ("halves the weights|quantised checkpoint", "scale-weights", 0.5),
    ("spreads the layers", "more-gpus", None),
    ("^Move about", "even-split", None),
    ("^Use the first copy", "release-model", None),
    ("^Release what", "release-holder", None),
    ("^End pid|^Find it with nvidia-smi", "remove-other-process", None),
    ("inference_mode", "inference-mode", None),
    ("flash_attention", "efficient-attention", None),
    ("logits_to_keep", "last-logits", None),
    ("without graphs", "no-graphs", None),
)


def changes(text, report, bench):
    """What a reader might do, in the order that they would try to; or nothing."""
    for pattern, kinds, factor in _MEANINGS:
        if found := re.search(pattern, text):
            factor = factor(found, report, bench) if callable(factor) else factor
            return [{"kind": kind, "factor": factor} for kind in kinds.split()]
    return []
