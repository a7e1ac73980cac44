"""Real transformers and PyTorch in each kind of trouble, and again where the fix is a setting."""

from tests.engines import faults, harness
from tests.engines.faults import Fault
from tests.engines.transformers import environment


def _mistake(name, gpus, findings, words):
    return Fault(name, gpus, f"mistakes.py {name}", findings, words, closes_loop=False)


FAULTS = [
    _mistake("load_twice", "24GiB", ("duplicate-model",), "release"),
    _mistake("load_wide", "24GiB", ("wide-weights",), "dtype=torch.bfloat16"),
    _mistake("load", "12GiB,12GiB", ("weights-too-large", "idle-gpus"), 'device_map="auto"'),
    _mistake("forget_no_grad", "20GiB", ("autograd-enabled",), "inference_mode"),
    _mistake("score_every_position", "20GiB", ("logits-spike",), "logits_to_keep=1"),
    _mistake("attend_eagerly", "24GiB", ("vision-spike", "quadratic-attention"), "max_pixels"),
    _mistake("keep_answers", "20GiB", ("leak",), "Release"),
    Fault(
        "fraction",
        "24GiB",
        "generate.py --limit-gib 17 4000x3000",
        ("memory-limit",),
        "set_per_process_memory_fraction",
        closes_loop=False,
    ),
    Fault(
        "pinned-segments",
        "24GiB",
        "../../gpu/troubles.py fragmentation",
        ("fragmentation",),
        "PYTORCH_CUDA_ALLOC_CONF",
    ),
]


class Faults(faults.FaultTestCase):
    ENGINE = environment.ENGINE

    @classmethod
    def command(cls, fault):
        python, env = environment.prepare()
        script, *arguments = fault.words.split()
        return [python, environment.HERE / script, *arguments], env


harness.add_tests(Faults, FAULTS, Faults.check_run)
