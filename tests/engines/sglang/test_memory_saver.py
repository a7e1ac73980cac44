"""The tracer beside torch_memory_saver, a preload that turns cudaMalloc into cuMemCreate."""

from pathlib import Path

from tests.engines.sglang import scenarios
from tests.support import TRACER, TracedTestCase

PROGRAM = Path(__file__).with_name("pause_and_resume.py")
SAVER = "lib/python*/site-packages/torch_memory_saver_hook_mode_preload_cu13.abi3.so"
PAUSED_AT_EACH_STEP = ((), ("kv_cache",), ("kv_cache", "vision_weights"), ())


class BesideMemorySaver(TracedTestCase):
    def check(self, preload):
        venv, env = scenarios.prepare()
        (saver,) = venv.glob(SAVER)
        env = {**env, "LD_PRELOAD": preload.format(saver=saver, tracer=TRACER)}
        run = self.start(venv / "bin" / "python", PROGRAM, env=env)
        for paused in PAUSED_AT_EACH_STEP:
            run.wait_until_ready()
            held = {phase: size for phase, size in run.facts.items() if phase not in paused}
            (device,) = run.report("end")["devices"]
            self.assertEqual({name: n for name, n in device["phases"].items() if n}, held)
            self.assertEqual(run.booked_counts().live_bytes, sum(held.values()))
            self.assert_counts(run, run.booked_counts())
            print(file=run.child.stdin, flush=True)
        self.expect_status(run, 0)

    def test_tracer_first(self):
        self.check("{tracer}:{saver}")

    def test_memory_saver_first(self):
        self.check("{saver}:{tracer}")
