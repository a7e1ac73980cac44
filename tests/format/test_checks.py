"""No damage changes a verdict unseen, and a copy of a running trace is not called a crash."""

import json
import random
import shutil
import signal
import time

from tests.format import reader
from tests.hazards.server import BY_RUN_ALONE, ServerTestCase, tell
from tests.support import ANALYZER, analyze, json_report


class Flips(ServerTestCase):
    def verdict(self, folder):
        """None if the report is refused, or admits that it is incomplete."""
        result = analyze("report", folder, "--format", "json")
        report = None if result.returncode else json.loads(result.stdout)
        return report if report and report["complete"] else None

    def assert_none_passes_unseen(self, file, bits):
        data, truth = file.read_bytes(), self.verdict(file.parent)
        self.assertIsNotNone(truth)
        for bit in bits:
            flipped = bytearray(data)
            flipped[bit // 8] ^= 1 << bit % 8
            file.write_bytes(flipped)
            self.assertIn(self.verdict(file.parent), (None, truth), f"byte {bit // 8}")
        file.write_bytes(data)

    def some_bits(self, start, end):
        chance = random.Random(start)
        return [8 * at + chance.randrange(8) for at in range(start, end)]

    def test_in_the_header_of_a_healthy_run(self):
        (trace,) = self.expect_status(self.serve(), 0).traces
        self.assert_none_passes_unseen(trace, [*self.some_bits(0, 280), *range(8 * 144, 8 * 152)])

    def test_one_bit_of_the_exit_status_is_set_right(self):
        (trace,) = self.expect_status(self.serve(), 0).traces
        data = bytearray(trace.read_bytes())
        data[144] ^= 1
        trace.write_bytes(data)
        report = json_report(trace)
        self.assertEqual((report["outcome"], report["complete"]), ("ok", False))

    def test_in_the_header_and_the_last_events_of_a_killed_run(self):
        run = self.serve()
        print("work 1\nkill", file=run.child.stdin, flush=True)
        (trace,) = self.expect_status(run, -signal.SIGKILL).traces
        header = reader.header(trace.read_bytes())
        end = header.journal_offset + header.journal_end
        self.assert_none_passes_unseen(
            trace, self.some_bits(96, 176) + self.some_bits(end - 60, end)
        )

    def test_in_the_status_file(self):
        command = [ANALYZER, "run", "--", "sh", "-c", '"$0"; exit $?']
        run = self.expect_status(self.serve(command, BY_RUN_ALONE), 0)
        (status,) = run.folder.glob("*.status")
        self.assert_none_passes_unseen(status, range(8 * status.stat().st_size))


class Copies(ServerTestCase):
    def test_a_copy_of_a_running_trace_may_be_either_and_so_may_its_pack(self):
        run, copy = tell(self.serve(), "work 10"), self.scratch() / "copy"
        shutil.copytree(run.folder, copy)
        analyze("pack", copy, "-o", copy.parent / "pack.zip")
        for path in (copy, copy.parent / "pack.zip"):
            self.assertRegex(analyze("report", path).stdout, r"(?s)Either it is a copy.*killed")
            self.assertTrue(json_report(path)["may_be_running"])

    def test_a_trace_that_was_killed_in_place_is_sure_and_so_is_its_pack(self):
        run, pack = self.serve().kill(), self.scratch() / "pack.zip"
        analyze("pack", run.folder, "-o", pack)
        for path in (run.folder.rename(run.folder.with_name("moved")), pack):
            report = json_report(path)
            self.assertEqual((report["outcome"], report["may_be_running"]), ("killed", False))
            self.assertNotIn("copy", analyze("report", path).stdout)

    def test_a_copy_is_sure_if_run_saw_the_kill(self):
        run, copy = self.serve([ANALYZER, "run", "--"], BY_RUN_ALONE), self.scratch() / "c"
        print("kill", file=run.child.stdin, flush=True)
        report = json_report(shutil.copytree(run.finish().folder, copy))
        self.assertEqual((report["outcome"], report["may_be_running"]), ("killed", False))

    def test_a_copy_beside_its_original_changes_nothing(self):
        for last, status, outcome in (("kill", -signal.SIGKILL, "killed"), ("", 0, "ok")):
            run = self.serve()
            (trace,) = run.traces
            time.sleep(1)  # so that the copies have every record
            for name in ("0.vlmt", "z.vlmt"):
                shutil.copy(trace, run.folder / name)
            self.assertEqual(run.report()["outcome"], "running")
            print(last, file=run.child.stdin, flush=True)
            report = self.expect_status(run, status).report()
            self.assertEqual((report["outcome"], report["may_be_running"]), (outcome, False))

    def test_of_two_packs_of_a_launch_the_later_counts(self):
        run, packs = self.serve(), self.scratch()
        for name in ("a.zip", "z.zip"):
            analyze("pack", run.folder, "-o", packs / name)
        earlier = shutil.copytree(run.folder, self.scratch() / "copy")
        analyze("pack", self.fail_and_exit(run).folder, "-o", packs / "m.zip")
        self.assertEqual(json_report(packs)["outcome"], "oom")
        self.assertEqual(json_report(earlier, packs / "m.zip")["outcome"], "oom")

    def test_an_earlier_copy_does_not_hide_a_damaged_traces_failure(self):
        run = self.serve()
        (trace,) = run.traces
        shutil.copy(trace, run.folder / "0.vlmt")
        self.fail_and_exit(run)
        data = bytearray(trace.read_bytes())
        data[144] ^= 1
        trace.write_bytes(data)
        report = run.report()
        self.assertEqual((report["outcome"], report["complete"]), ("oom", False))
