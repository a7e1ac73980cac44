"""Real transformers and PyTorch in each kind of trouble, and again where the fix is a setting."""

import os
import re
from pathlib import Path

from tests.engines import faults, harness
from tests.engines.faults import Fault
from tests.engines.transformers import environment


def _mistake(name, gpus, findings, words, **env):
    return Fault(name, gpus, f"mistakes.py {name}", findings, words, closes_loop=False, env=env)


def _trouble(name, finding, words):
    command = f"../../gpu/troubles.py {name}"
    return Fault(name, "24GiB", command, (finding,), words, closes_loop=False)


FAULTS = [
    _mistake("load_twice", "24GiB", ("duplicate-model",), "release"),
    _mistake("load_wide", "24GiB", ("wide-weights",), "dtype=torch.bfloat16"),
    _mistake("load", "12GiB,12GiB", ("weights-too-large", "idle-gpus"), 'device_map="auto"'),
    _mistake("forget_no_grad", "20GiB", ("autograd-enabled",), "inference_mode"),
    _mistake("score_every_position", "20GiB", ("logits-spike",), "logits_to_keep=1"),
    _mistake("attend_eagerly", "24GiB", ("vision-spike", "quadratic-attention"), "max_pixels"),
    _mistake("keep_answers", "20GiB", ("leak",), "Release"),
    _mistake("load_both_on_gpu_0", "24GiB,24GiB", ("duplicate-model",), "its own GPU"),
    _mistake("stray_to_gpu_0", "24GiB,24GiB", ("stray-context",), "CUDA_VISIBLE_DEVICES"),
    _mistake(
        "group_per_layer",
        "20GiB",
        ("communication-buffers",),
        "NCCL_BUFFSIZE",
        NCCL_BUFFSIZE=32 << 20,
    ),
    _trouble("graphs", "graph-capture", "without graphs"),
    _trouble("pinned", "pinned-host", "more memory"),
    _trouble("unexplained", "undetermined", "--rules"),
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

    def test_the_kernel_kills_a_load_that_outgrows_its_control_group(self):
        own = re.search(r":memory:(.*)|^0::(.*)", Path("/proc/self/cgroup").read_text(), re.M)
        parent = f"/sys/fs/cgroup/memory{own[1]}" if own[1] else f"/sys/fs/cgroup{own[2]}"
        group, limit_bytes = Path(parent, f"vlmtrace-test-{os.getpid()}"), 6 << 30
        try:
            group.mkdir()
            self.addCleanup(group.rmdir)
            with (group / ("memory.limit_in_bytes" if own[1] else "memory.max")).open(
                "r+"
            ) as limit:
                limit.write(str(limit_bytes))
        except OSError as error:
            self.skipTest(f"no control group with a memory limit can be made: {error}")
        python, env = environment.prepare()
        join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', group]
        command = [*join, python, environment.HERE / "mistakes.py", "widen_on_the_host"]
        report = harness.run_engine(self.ENGINE, "host", command, gpus="48GiB", env=env).report()
        self.assertEqual((report["outcome"], harness.causes(report)), ("killed", ["host-oom"]))
        self.assertEqual(report["hosts"][0]["cgroup_limit_bytes"], limit_bytes)


harness.add_tests(Faults, FAULTS, Faults.check_run)
