"""A trace stays within its cap and the tracer within its memory, and the post-mortem is exact."""

import os
import time
from datetime import datetime

from tests.support import BUILD, MIB, TracedTestCase, json_report, memory_of_report

SERVER = BUILD / "bounds" / "server"


class CappedTestCase(TracedTestCase):
    def serve(self, events, live, how, cap_mib, **env):
        """Returns the finished run, having watched its files' sizes all along."""
        env = env if cap_mib == 256 else {"VLMTRACE_MAX_FILE": f"{cap_mib}M", **env}
        run, largest = self.start(SERVER, events, live, how, env=env), 0
        while run.child.poll() is None:
            largest = max([largest, *(trace.stat().st_size for trace in run.traces)])
            time.sleep(0.005)
        self.expect_status(run, int(how == "leak"))
        self.assertLessEqual(largest, cap_mib * MIB)
        self.assertEqual(list(run.folder.iterdir()), run.traces)
        print(f"[{run.facts['events']:,} events; {largest / MIB:.1f} MiB at most]", end=" ")
        return run

    def assert_thinned_but_exact(self, run, report):
        self.assertFalse(report["complete"])
        self.assertEqual(len(report["notes"]), 1, report["notes"])
        self.assertIn("reached its size cap", report["notes"][0])
        (process,), booked = report["processes"], run.booked_counts()
        self.assertEqual({name: process[name] for name in booked._fields}, booked._asdict())
        for name in ("tensors", "tensor_peak_bytes"):
            self.assertEqual(process[name], run.facts[name], name)


class Cap(CappedTestCase):
    def test_the_peak_and_the_first_failure_outlive_the_events_around_them(self):
        run = self.serve(6_000_000, 500, "steady", 4)
        report = run.report()
        self.assert_thinned_but_exact(run, report)
        self.assertEqual(report["devices"][0]["phases"]["vision_activations"], 1000 * MIB)
        self.assertEqual([finding["id"] for finding in report["findings"]], ["recovered"])
        self.assertIn("1.0 TiB", report["findings"][0]["evidence"][0])

    def test_a_moment_that_was_dropped_is_not_passed_off_as_known(self):
        run = self.serve(4_000_000, 500, "steady", 4)
        start, end = (datetime.fromisoformat(run.report()[name][:-1]) for name in ("start", "end"))
        span_s = (end - start).total_seconds()
        notes = [run.report(f"{span_s * tenths / 10:.3f}s")["notes"] for tenths in range(2, 9)]
        self.assertIn("at that time were dropped", str(notes))

    def test_without_a_mapping(self):
        run = self.serve(2_500_000, 500, "steady", 4, VLMTRACE_MMAP=0)
        self.assert_thinned_but_exact(run, run.report())

    def test_a_live_trace_can_be_read_while_it_is_thinned(self):
        run = self.start(SERVER, 10**12, 500, "steady", env={"VLMTRACE_MAX_FILE": "4M"})
        thinned = 0
        while thinned < 10:
            self.assertIsNone(run.child.poll())
            if any(trace.stat().st_size for trace in run.traces):
                report = run.report()
                self.assertEqual(report["outcome"], "running")
                self.assertEqual(
                    [note for note in report["notes"] if ".vlmt" in note and "cap" not in note], []
                )
                thinned += not report["complete"]

    def test_a_cap_that_cannot_hold_what_is_live_stops_the_trace(self):
        run = self.serve(4_000_000, 400_000, "steady", 4, VLMTRACE_QUIET=1)
        self.assertEqual(len(run.tracer_lines), 1, run.stderr)
        self.assertIn("VLMTRACE_MAX_FILE", run.stderr)
        self.assertIn("ends early", str(run.report()["notes"]))


class Analyzer(CappedTestCase):
    def test_its_memory_does_not_grow_with_the_events(self):
        self.skip_if_sanitized("a sanitizer's shadow memory counts too")
        run = self.serve(30_000_000, 1000, "leak", 1024)
        self.assertLess(memory_of_report(run.folder), 16 * MIB)


class Soak(CappedTestCase):
    def test_a_slow_leak_is_named_and_the_final_failure_is_exact(self):
        events, cap_mib = (500_000_000, 256) if os.environ.get("SOAK") else (10_000_000, 16)
        run = self.serve(events, 100_000, "leak", cap_mib)
        self.assertGreater(run.facts["events"], events * 0.99)
        report = json_report(run.folder)
        self.assert_thinned_but_exact(run, report)

        (device,), own = report["devices"], run.facts
        held = {name: size for name, size in device["phases"].items() if size}
        self.assertEqual(
            held, {"llm_weights": own["llm_weights"], "llm_activations": own["leaked_bytes"]}
        )
        self.assertEqual(device["free_bytes"], own["free_bytes"])
        self.assertEqual(report["failure"]["requested_bytes"], MIB)
        self.assertEqual(report["findings"][0]["id"], "leak")
        self.assertIn(
            "remember_answer", str(report["findings"][0]["evidence"]) + str(device["holders"][0])
        )

        untraced = self.run_untraced(SERVER, 1000, 100_000, "steady").facts["resident_peak_bytes"]
        own_bytes = own["resident_peak_bytes"] - untraced
        print(f"[the tracer took {own_bytes / MIB:.1f} MiB]", end=" ")
        self.skip_if_sanitized("a sanitizer's shadow memory counts too")
        self.assertLess(own_bytes, 64 * MIB)
