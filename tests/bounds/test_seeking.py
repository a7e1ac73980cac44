"""A report that skips stretches of a long trace says what one that replays every event says."""

import os
import random
import shutil

from tests.format import reader
from tests.report.test_replays import bytes_read_by
from tests.support import BUILD, TracedTestCase, analyze, json_report

SERVER = BUILD / "bounds" / "random_server"
EVENTS = 8_000_000
SEEDS = int(os.environ.get("SEEDS", 4))
STATUSES = {"exit": 0, "fail": 1, "kill": -9}
EVENTFUL = 1


def heads(path):
    """Each summary's offset, and the fields of its first record but for the clock."""
    return [
        (offset, list(reader.decode(records))[1][1])
        for offset, kind, _, records in reader.chunks(path.read_bytes())
        if kind == b"SUMM"
    ]


class Seeking(TracedTestCase):
    gpus = "2GiB,2GiB"

    def serve(self, seed, ending, events=EVENTS, **options):
        return self.trace(SERVER, seed, events, ending, status=STATUSES[ending], **options)

    def assert_same(self, folder, *options):
        sought = json_report(folder, *options)
        self.assertEqual(sought, json_report(folder, "--every-event", *options))
        return sought

    def check_seeds(self, first_seed, **options):
        for seed in range(first_seed, first_seed + SEEDS):
            with self.subTest(seed=seed):
                ending = list(STATUSES)[seed % len(STATUSES)]
                run = self.serve(seed, ending, **options)
                skippable = [head for _, head in heads(run.traces[0]) if not head[3] & EVENTFUL]
                self.assertGreater(len(skippable), 4)
                report = self.assert_same(run.folder)
                self.assertEqual(report["outcome"] == "oom", ending == "fail")
                self.assert_same(run.folder, "--at", "peak")
                middle_us = random.Random(seed).choice(skippable)[2] - 1000
                self.assert_same(run.folder, "--at", f"{middle_us / 1e6:f}s")
                yield report

    def test_whole_and_killed_traces(self):
        self.assertEqual({report["complete"] for report in self.check_seeds(0)}, {True})

    def test_capped_traces(self):
        reports = self.check_seeds(1000, events=2 * EVENTS, env={"VLMTRACE_MAX_FILE": "4M"})
        self.assertIn(False, [report["complete"] for report in list(reports)])

    def test_a_long_trace_is_read_about_once_where_two_replays_would_read_it_twice(self):
        run = self.trace(BUILD / "bounds" / "server", 5 * EVENTS, 1000, "leak", status=1)
        size = run.traces[0].stat().st_size
        self.assertGreater(bytes_read_by("report", run.folder, "--every-event"), 2 * size)
        for command in (["report"], ["list"], ["metrics"], ["report", "--format", "html"]):
            self.assertLess(bytes_read_by(*command, run.folder), 1.6 * size, command)
        self.assertEqual(json_report(run.folder)["findings"][0]["id"], "leak")

    def test_other_rules_than_the_tracers_label_the_skipped_stretches_too(self):
        run = self.trace(BUILD / "bounds" / "server", EVENTS, 1000, "steady")
        rules = self.scratch() / "mine.rules"
        rules.write_text("stage serve function=decode_step\n")
        stages = self.assert_same(run.folder, "--rules", rules, "--at", "end")["devices"][0][
            "stages"
        ]
        self.assertIn("serve", [stage["stage"] for stage in stages])

    def test_what_is_seldom_replaced_is_judged_alike(self):
        for kind, is_leak in ("cache", False), ("history", True):
            report = self.assert_same(self.trace(SERVER.with_name("rare_keeper"), kind).folder)
            self.assertEqual(bool(report["devices"][0]["rising"]), is_leak, kind)

    def test_two_busy_processes_on_one_gpu_have_the_peak_of_their_sum(self):
        both = f"{SERVER} 3 {EVENTS} exit & {SERVER} 8 {EVENTS} exit; wait"
        run = self.trace("sh", "-c", both, gpus="4GiB,4GiB", env={"VLMTRACE_LAUNCH": "both"})
        self.assertEqual(len(self.assert_same(run.folder)["processes"]), 2)


class Damage(TracedTestCase):
    gpus = "2GiB,2GiB"

    def setUp(self):
        self.run_ = self.trace(SERVER, 1, EVENTS, "fail", status=1)
        self.whole = self.run_.traces[0].read_bytes()
        self.copy = self.scratch() / "copy"
        shutil.copytree(self.run_.folder, self.copy)

    def flip_in(self, kind, seed):
        offsets = [offset for offset, own, *_ in reader.chunks(self.whole) if own == kind]
        data = bytearray(self.whole)
        data[random.Random(seed).choice(offsets[2:-2]) + 40] ^= 1 << seed % 8
        (self.copy / self.run_.traces[0].name).write_bytes(data)

    def test_events_that_would_be_skipped_are_checked_all_the_same(self):
        for seed in range(SEEDS):
            self.flip_in(b"CHNK", seed)
            for options in ([], ["--every-event"]):
                self.assertFalse(json_report(self.copy, *options)["complete"], seed)
            self.assertIn("is damaged", analyze("report", self.copy).stdout)

    def test_the_events_stand_in_for_a_damaged_summary_or_state(self):
        expected = json_report(self.run_.folder, "--every-event")
        for seed in range(SEEDS):
            self.flip_in((b"SUMM", b"STAT")[seed % 2], seed)
            self.assertEqual(json_report(self.copy), expected, seed)
