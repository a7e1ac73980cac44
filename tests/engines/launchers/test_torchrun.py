"""Real torchrun with two ranks, of which one runs out of memory."""

import os
import subprocess
from pathlib import Path

from tests.engines import harness
from tests.engines.launchers import checks
from tests.engines.transformers import environment
from tests.support import TRACER

HERE = Path(__file__).parent


class Live:
    @classmethod
    def start(cls, scenario, make_command, **settings):
        python, env = environment.prepare()
        env = {**env, "OMP_NUM_THREADS": 1, **settings}
        command = make_command(python)
        cls.engine = harness.run_engine("launchers", scenario, command, gpus="4GiB,6GiB", env=env)
        if "torch.OutOfMemoryError" not in cls.engine.stderr:
            raise AssertionError(f"rank 1 did not run out of memory:\n{cls.engine.stderr}")

    def test_counts_equal_the_books(self):
        for pid in (self.own(0, "pid"), self.own(1, "pid")):
            self.assertEqual(self.engine.counts(pid), self.engine.booked_counts(pid))


class OneHost(Live, checks.OneHost, harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        options = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", HERE / "ranks.py"]
        cls.start("torchrun", lambda python: [python, "-m", "torch.distributed.run", *options])

    def test_the_status_is_torchruns(self):
        self.assertEqual(self.engine.report()["exit_status"], self.engine.status)


class TwoHosts(Live, checks.TwoHosts, harness.EngineTestCase):
    """Two torchruns share nothing but VLMTRACE_LAUNCH; both GPUs are ordinal 0 to their rank."""

    @classmethod
    def setUpClass(cls):
        clock = harness.folder_of("launchers") / "wrong_clock.so"
        options = ["-D_GNU_SOURCE", "-shared", "-fPIC", "-pthread", "-o", clock]
        compiler = os.environ.get("CC", "cc").split()
        subprocess.run([*compiler, *options, HERE / "wrong_clock.c"], check=True)
        script, arguments = HERE / "two_hosts.sh", [TRACER, clock, checks.CLOCK_ERROR_S]
        cls.start("two-hosts", lambda python: ["sh", script, python, *arguments], LD_PRELOAD=None)
