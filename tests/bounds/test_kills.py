"""SIGKILL at a random moment, under many threads and across thinning, loses no completed call."""

import os
import random
import shutil
import struct
import time

from tests.support import BUILD, TracedTestCase

THREADS = 8


class Kills(TracedTestCase):
    def kill_once(self, chance):
        """A third of the kills aim at a copy that is under way. Returns what the kill met."""
        env = {"VLMTRACE_MAX_FILE": "4M", "VLMTRACE_MMAP": int(chance.random() < 0.8)}
        run = self.start(BUILD / "bounds" / "doomed", env=env).wait_until_ready()
        if chance.random() < 1 / 3:
            while not list(run.folder.glob("*.part")):
                self.assertIsNone(run.child.poll())
                time.sleep(0.001)
            time.sleep(chance.uniform(0, 0.02))
        else:
            time.sleep(chance.uniform(0, 0.4))
        run.kill()

        report, booked = run.report(), run.booked_counts()
        completed = struct.unpack("QQ", (run.folder.parent / "completed").read_bytes())
        (process,) = report["processes"]
        self.assertIn(process["allocations"], range(completed[0], booked.allocations + 1))
        # A free is recorded just before it is made.
        self.assertIn(process["frees"], range(completed[1], booked.frees + THREADS + 1))
        damage = [note for note in report["notes"] if ".vlmt" in note and "size cap" not in note]
        self.assertEqual((report["outcome"], damage), ("killed", []))
        met = (
            "copying"
            if list(run.folder.glob("*.part"))
            else "whole"
            if report["complete"]
            else "thinned"
        )
        shutil.rmtree(run.folder)
        return met

    def test_no_completed_call_is_lost(self):
        met = []
        for seed in range(int(os.environ.get("KILLS", 30))):
            with self.subTest(seed=seed):
                met.append(self.kill_once(random.Random(seed)))
        print({name: met.count(name) for name in sorted(set(met))}, end=" ")
        self.assertTrue({"copying", "thinned"} & set(met))
