"""No event is lost: not between threads, and not to SIGKILL."""

import signal

from tests.preload.case import PreloadTestCase


class MappedJournal(PreloadTestCase):
    env = {}

    def assert_all_there(self, run, threads, rounds):
        counts, booked = run.counts(), run.booked_counts()
        self.assertEqual(booked.allocations, threads * rounds)
        self.assertEqual(counts[:3], booked[:3])
        if threads == 1:  # with more, the peak depends on where each side orders a call
            self.assertEqual(counts.peak_bytes, booked.peak_bytes)
        self.assertTrue(run.report()["complete"])

    def test_threads_that_reuse_each_others_addresses(self):
        self.assert_all_there(self.play("churn", "threads", 8, 20_000, env=self.env), 8, 20_000)

    def test_sigkill_loses_nothing(self):
        for threads, rounds in ((1, 1), (1, 1000), (1, 200_000), (4, 20_000)):
            run = self.play(
                "churn", "threads_then_kill", threads, rounds, env=self.env, status=-signal.SIGKILL
            )
            self.assert_all_there(run, threads, rounds)
            self.assertEqual(run.report()["outcome"], "killed")

    def test_sigkill_at_any_instant_loses_at_most_the_call_in_progress(self):
        for rounds in range(1000, 100_000, 9001):
            run = self.pause("churn", "until_killed", rounds, env=self.env).kill()
            counts, booked = run.counts(), run.booked_counts()
            self.assertIn(booked.allocations - counts.allocations, (0, 1))
            self.assertIn(booked.frees - counts.frees, (-1, 0, 1))
            self.assertTrue(run.report()["complete"])

    def test_a_trace_can_be_read_while_it_is_written(self):
        run = self.pause("churn", "until_killed", 1000, env=self.env)
        for _ in range(3):
            before = run.booked_counts().allocations
            report = run.report()
            self.assertEqual((report["outcome"], report["complete"]), ("running", True))
            self.assertGreaterEqual(report["processes"][0]["allocations"], before - 1)

    def test_the_journal_is_mapped_unless_that_is_turned_off(self):
        run = self.pause("endings", "no_failure", "pause", env={"VLMTRACE_MMAP": 1, **self.env})
        with open(f"/proc/{run.pid}/maps") as maps:
            self.assertEqual(run.traces[0].name in maps.read(), not self.env)


class WrittenJournal(MappedJournal):
    env = {"VLMTRACE_MMAP": 0}
