"""For random sequences of calls, the replay equals the simulator's books at every step."""

import os
import subprocess

from tests.support import BUILD, TracedTestCase

PROGRAMS = BUILD / "bounds"
STEPS = 3000


class RandomCalls(TracedTestCase):
    def test_the_replay_equals_the_books(self):
        failures = 0
        for seed in range(int(os.environ.get("SEEDS", 20))):
            run = self.trace(PROGRAMS / "random_calls", seed, STEPS, gpus="2GiB,1GiB")
            check = subprocess.run(
                [PROGRAMS / "check_steps", run.folder], capture_output=True, text=True
            )
            self.assertEqual((check.stdout, check.stderr), (f"steps {STEPS}\n", ""), f"seed {seed}")
            self.assertGreater(run.booked_counts().frees, STEPS / 50)
            failures += run.books().total("failures")
        self.assertGreater(failures, 0)
