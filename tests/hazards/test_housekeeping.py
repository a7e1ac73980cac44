"""Nothing that is done to a trace or its folder hurts the program, and the evidence comes back."""

import gzip
import os
import random
import shutil
import signal
import sys
import time

from tests.hazards.server import (
    BY_RUN_ALONE,
    MANY,
    PROGRAMS,
    ServerTestCase,
    is_traced,
    tell,
    wait_for,
)
from tests.support import ANALYZER, MIB, SIM, json_report

SMALL_CAP = {"VLMTRACE_MAX_FILE": "4M"}


def truncate(trace):
    os.truncate(trace, 0)


def cut_in_half(trace):
    os.truncate(trace, trace.stat().st_size // 2)


def overwrite(trace):
    with trace.open("r+b") as file:
        file.write(random.Random(1).randbytes(trace.stat().st_size))


def replace_contents(trace):
    trace.write_text("rotated\n")


def delete(trace):
    trace.unlink()


def delete_folder(trace):
    shutil.rmtree(trace.parent)


def rotate(trace):
    trace.rename(f"{trace}.1")
    trace.touch()


def move_away(trace):
    trace.rename(trace.parent.parent / trace.name)


def move_folder(trace):
    trace.parent.rename(trace.parent.with_name("old"))


CHORES = [truncate, cut_in_half, overwrite, replace_contents, delete, delete_folder]
CHORES += [rotate, move_away, move_folder]


class Chores(ServerTestCase):
    def check_chores(self, *first, env=None):
        for chore in CHORES:
            with self.subTest(chore.__name__):
                run = tell(self.serve(env=env), *first, "work 100")
                chore(run.traces[0])
                self.assertTrue(self.assert_as_undisturbed(self.fail_and_exit(run))["complete"])
                self.assertEqual((len(self.troubles(run)), len(run.traces)), (1, 1), run.stderr)
                self.assertIn("written anew", run.stderr)

    def test_just_before_the_failure(self):
        self.check_chores()

    def test_without_a_mapping(self):
        self.check_chores(env={"VLMTRACE_MMAP": 0})

    def test_with_every_signal_blocked(self):
        self.check_chores("block")

    def test_with_a_mask_that_libc_did_not_see(self):
        run = tell(self.serve(), "work 100", "hide")
        time.sleep(0.05)
        truncate(run.traces[0])
        self.assertEqual(self.fail_and_exit(tell(run, "free")).report()["outcome"], "oom")

    def test_with_sigbus_ignored(self):
        self.check_chores("ignore")

    def test_an_idle_server_is_traced_again_and_a_kill_then_loses_nothing(self):
        for chore in CHORES:
            with self.subTest(chore.__name__):
                run = tell(self.serve(), "work 100")
                chore(run.traces[0])
                wait_for(lambda run=run: "written anew" in run.stderr)
                print("work 50\nkill", file=run.child.stdin, flush=True)
                report = self.expect_status(run, -signal.SIGKILL).report()
                self.assertEqual((report["outcome"], report["complete"]), ("killed", True))
                self.assertEqual(report["processes"][0]["tensors"], run.facts["tensors"])

    def test_an_overwritten_journal_is_made_good(self):
        for is_mapped in (0, 1):
            run = self.serve(env={"VLMTRACE_MMAP": is_mapped})
            (trace,) = run.traces
            earlier = trace.read_bytes()
            tell(run, "work 100")
            with trace.open("r+b") as file:
                file.write(earlier)
            tell(run, "work 1")
            wait_for(lambda run=run: is_traced(run.folder))
            report = run.kill().report()
            self.assertEqual((report["outcome"], report["complete"]), ("killed", True))
            self.assertEqual(report["processes"][0]["tensors"], run.facts["tensors"])

    def test_a_program_that_closed_its_descriptors_is_still_seen_to_run(self):
        run = tell(self.serve(), "close")
        truncate(run.traces[0])
        wait_for(lambda: "written anew" in run.stderr)
        self.assertEqual(run.report()["outcome"], "running")
        self.fail_and_exit(run)

    def test_an_abort_brings_the_trace_back(self):
        run = self.serve()
        delete_folder(run.traces[0])
        print("abort", file=run.child.stdin, flush=True)
        self.assertTrue(self.expect_status(run, -signal.SIGABRT).report()["complete"])

    def test_a_long_trace_keeps_its_start_up_and_what_is_live(self):
        for chore in (truncate, delete):
            run = tell(self.serve(env=SMALL_CAP), f"work {4 * MANY}")
            chore(run.traces[0])
            report = self.assert_as_undisturbed(self.fail_and_exit(run))
            # A thinned copy may have taken the file's place just then, with nothing lost.
            self.assertEqual("was lost" in " ".join(report["notes"]), "anew" in run.stderr)

    def test_a_truncation_that_later_writes_have_hidden(self):
        run = tell(self.serve(), f"work {MANY}")
        with run.traces[0].open("r+b") as file:
            wait_for(lambda: os.pread(file.fileno(), 4, 256) == b"CHNK")
            os.pwrite(file.fileno(), bytes(4096), 256)
        self.assert_as_undisturbed(self.fail_and_exit(run))
        self.assertIn("the trace was truncated", run.stderr)

    def test_a_failure_that_came_before_the_loss_is_not_lost(self):
        run = tell(self.serve(env=SMALL_CAP), f"work {MANY}", "fail", f"work {2 * MANY}")
        delete(run.traces[0])
        findings = self.expect_status(run, 1).report()["findings"]
        self.assertRegex(str(findings), "recovered.* 2.0 GiB")

    def test_a_storm_of_chores_under_load(self):
        run, chance = self.serve(env=SMALL_CAP), random.Random(7)
        print("spin", file=run.child.stdin, flush=True)
        for _ in range(150):
            for file in run.folder.glob("*"):
                try:
                    chance.choice([truncate, truncate, cut_in_half, overwrite, delete])(file)
                except FileNotFoundError:
                    continue
            time.sleep(chance.random() / 25)
        print("work 1", file=run.child.stdin, flush=True)
        run.wait_until_ready().wait_until_ready()
        for trace in run.traces:
            truncate(trace)
        self.assert_as_undisturbed(self.fail_and_exit(run))
        self.assertLessEqual(len(self.troubles(run)), 4, run.stderr)

    def test_under_run_the_report_still_comes(self):
        run = self.serve([ANALYZER, "run", "--"], BY_RUN_ALONE)
        delete_folder(run.traces[0])
        self.assertIn("Cause:", self.fail_and_exit(run).stderr)

    def test_a_trace_that_is_renamed_is_followed_and_its_old_name_left_alone(self):
        run = self.serve(env=SMALL_CAP)
        (trace,) = run.traces
        trace.rename(run.folder / "moved.vlmt")
        trace.write_text("precious")
        self.fail_and_exit(tell(run, f"work {2 * MANY}"))
        self.assertEqual((self.troubles(run), trace.read_text()), ([], "precious"))
        (process,) = json_report(run.folder / "moved.vlmt")["processes"]
        self.assertEqual(process["allocations"], run.booked_counts().allocations)

    def test_a_file_that_takes_a_deleted_traces_name_is_left_alone(self):
        run = self.serve()
        (trace,) = run.traces
        (run.folder / "other").write_text("precious")
        (run.folder / "other").rename(trace)
        self.assertEqual(self.fail_and_exit(run).report()["outcome"], "oom")
        self.assertEqual(trace.read_text(), "precious")

    def test_thinning_neither_follows_a_link_nor_overwrites_a_file(self):
        run, other = self.serve(env=SMALL_CAP), self.scratch() / "other"
        other.write_text("precious")
        os.symlink(other, f"{run.traces[0]}.part")
        self.assert_as_undisturbed(self.fail_and_exit(tell(run, f"work {3 * MANY}")))
        self.assertEqual(other.read_text(), "precious")
        self.assertLessEqual(run.traces[0].stat().st_size, 4 * MIB)

    def test_a_folder_that_can_be_made_only_later(self):
        obstacle = self.scratch() / "obstacle"
        obstacle.touch()
        run = self.serve(env={"VLMTRACE_DIR": obstacle / "traces"}, folder=obstacle / "traces")
        obstacle.unlink()
        wait_for(lambda: is_traced(run.folder))
        self.assertTrue(self.assert_as_undisturbed(self.fail_and_exit(run))["complete"])
        (line,) = self.troubles(run)
        self.assertRegex(line, "Not a directory.*VLMTRACE_DIR")


class Rotated(ServerTestCase):
    def test_a_finished_trace_is_found_under_the_name_that_logrotate_gave_it(self):
        run = self.fail_and_exit(self.serve())
        (trace,) = run.traces
        data = trace.read_bytes()
        truncate(trace)
        for suffix in (".1", ".12.gz", "-20260301", "-2026-03-01-1772337640.gz"):
            rotated = trace.with_name(trace.name + suffix)
            rotated.write_bytes(gzip.compress(data) if suffix.endswith(".gz") else data)
            archive = shutil.make_archive(self.scratch() / "all", "gztar", run.folder)
            for path in (run.folder, archive):
                report = json_report(path)
                self.assertEqual((report["outcome"], report["complete"]), ("oom", True), suffix)
            rotated.unlink()

    def test_an_empty_file_in_a_live_traces_old_place_is_no_loss(self):
        run = self.serve()
        (trace,) = run.traces
        trace.rename(trace.with_suffix(".1.vlmt"))
        trace.touch()
        self.assertTrue(self.fail_and_exit(run).report()["complete"])

    def test_a_copy_does_not_make_up_for_a_trace_that_was_emptied_later(self):
        run = self.serve()
        (trace,) = run.traces
        shutil.copy(trace, f"{trace}.1")
        self.fail_and_exit(run)
        truncate(trace)
        report = run.report()
        self.assertEqual((report["complete"], report["may_be_running"]), (False, True))


class RelativeFolder(ServerTestCase):
    def test_a_child_that_starts_elsewhere_writes_to_the_same_folder(self):
        script = f"mkdir sub; cd sub; {PROGRAMS}/on_demand; exit $?"
        python = f"import os, sys; sys.exit(os.system({script!r}) >> 8)"
        for command in (
            ["bash", "-c", script],
            ["sh", "-c", script],
            [sys.executable, "-c", python],
        ):
            run = self.start(*command, env={"VLMTRACE_DIR": "traces"}).wait_until_ready()
            self.assertEqual(self.fail_and_exit(run).report()["outcome"], "oom", command)

    def test_and_reads_the_same_rules(self):
        script = f"echo '# none' >my.rules; mkdir sub; cd sub; {PROGRAMS}/on_demand; exit $?"
        run = self.start("bash", "-c", script, env={"VLMTRACE_RULES": "my.rules"})
        self.assertEqual(self.troubles(self.fail_and_exit(run.wait_until_ready())), [])


class OwnSigbus(ServerTestCase):
    def test_the_program_sees_what_it_would_without_the_tracer(self):
        self.skip_if_sanitized("a sanitizer has its own handler")
        surviving = ["handler_first", "handler_later", "by_signal", "sent_while_blocked"]
        surviving += ["ignored_by_a_child", "in_a_child", "behind_its_back"]
        statuses = dict.fromkeys(surviving, 0)
        statuses |= dict.fromkeys(["handler_once", "no_handler", "sent"], -signal.SIGBUS)
        for scenario, status in statuses.items():
            with self.subTest(scenario):
                bare = self.run_untraced(PROGRAMS / "own_sigbus", scenario, status=status)
                traced = self.trace(PROGRAMS / "own_sigbus", scenario, status=status)
                self.assertEqual(traced.facts, bare.facts)
                self.assertIn("tracing to", traced.stderr)

    def test_pythons_faulthandler_sees_its_own_faults_only(self):
        self.skip_if_sanitized("a sanitizer has its own handler")
        script = f"""
import ctypes, faulthandler, glob, mmap, os
cuda, handle = ctypes.CDLL("{SIM}/libcuda.so.1"), ctypes.c_void_p()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0), cuda.cuCtxSetCurrent(handle)
faulthandler.enable()
os.truncate(*glob.glob("traces/*"), 0)
print("status", cuda.cuMemAlloc_v2(ctypes.byref(handle), 512), flush=True)
file = os.memfd_create("empty")
os.truncate(file, 4096)
memory = mmap.mmap(file, 4096)
os.truncate(file, 0)
memory[0]
"""
        run = self.trace(sys.executable, "-c", script, status=-signal.SIGBUS)
        self.assertEqual(run.facts, {"status": 0})
        self.assertRegex(run.stderr, "(?s)Fatal Python error: Bus error.*line 12 in")
