"""A command and all that it starts are one launch, with a file for each process using CUDA."""

import os
import shlex
import signal

from tests.preload.case import PreloadTestCase
from tests.support import MIB, Counts


def pids(report):
    return sorted(process["pid"] for process in report["processes"])


def command_text(report):
    command = report["command"]
    return command if isinstance(command, str) else " ".join(command)


class Launches(PreloadTestCase):
    def test_forked_and_spawned_workers_form_one_launch(self):
        run = self.play("workers", "forked_and_spawned", 0)
        forked, spawned = run.facts["forked"], run.facts["spawned"]
        self.assertEqual(pids(run.report()), sorted([forked, spawned]))
        self.assert_counts(run, Counts(1, 0, 2 * MIB, 2 * MIB), forked)
        self.assert_counts(run, Counts(1, 0, 4 * MIB, 4 * MIB), spawned)
        self.assertEqual(len(run.traces), 2)
        self.assertEqual(run.report()["outcome"], "ok")
        self.assertIn("forked_and_spawned", command_text(run.report()))

    def test_the_status_of_a_parent_that_never_uses_cuda_is_the_launchs(self):
        run = self.play("workers", "forked_and_spawned", 3, status=3)
        self.assertEqual(run.report()["outcome"], "failed")

    def test_a_workers_failure_is_the_launchs(self):
        run = self.play("workers", "one_worker_fails", status=1)
        report = run.report()
        self.assertEqual(report["failure"]["pid"], run.facts["failing"])
        self.assertEqual(pids(report), sorted([run.pid, run.facts["failing"]]))
        self.assertEqual(
            [sum(device["phases"].values()) for device in report["devices"]], [10 * MIB]
        )

    def test_two_runs_in_one_folder_stay_apart_and_the_bad_one_is_shown(self):
        bad = self.play("endings", "failure", 1, status=1)
        good = self.play("endings", "no_failure", 0, folder=bad.folder)
        self.assertEqual(len(good.traces), 2)
        self.assertEqual(pids(good.report()), [bad.pid])

    def test_restarts_by_a_shell_stay_apart(self):
        worker = shlex.quote(str(self.programs / "workers"))
        run = self.trace("sh", "-c", f"{worker} worker 2; {worker} worker 4; true")
        self.assertEqual(len(run.traces), 2)
        self.assertEqual([entry["live_bytes"] for entry in run.report()["processes"]], [4 * MIB])

    def test_a_wrapper_is_not_the_command(self):
        program = self.programs / "workers"
        run = self.trace("env", "A=1", "timeout", "100", program, "worker", 2)
        self.assertEqual(command_text(run.report()), f"{program} worker REDACTED")

    def test_an_id_from_the_user_joins_runs(self):
        env = {"VLMTRACE_LAUNCH": "job-17"}
        first = self.play("workers", "worker", 2, env=env)
        second = self.play("workers", "worker", 4, env=env, folder=first.folder)
        self.assertEqual(pids(second.report()), sorted([first.pid, second.pid]))

    def test_the_command_is_copied_before_the_program_overwrites_it(self):
        report = self.play("workers", "overwrites_its_arguments", "--model", "llava").report()
        self.assertIn("overwrites_its_arguments --model llava", command_text(report))


class ChildrenOfATracedProcess(PreloadTestCase):
    def test_a_forked_child_neither_writes_to_nor_ends_its_parents_trace(self):
        run = self.play("workers", "helper_after_cuda")
        self.assert_counts(run, Counts(2, 0, 10 * MIB, 10 * MIB))
        self.assertEqual((run.report()["outcome"], pids(run.report())), ("ok", [run.pid]))

    def test_a_vfork_childs_exit_is_not_its_parents(self):
        run = self.pause("workers", "vfork_child_exits")
        self.assertEqual(len(run.tracer_lines), 1)
        self.assertEqual(run.report()["outcome"], "running")
        self.assertEqual(run.kill().report()["outcome"], "killed")
        self.assert_counts(run, Counts(2, 0, 10 * MIB, 10 * MIB))

    def test_a_surviving_child_does_not_keep_its_parent_running(self):
        run = self.pause("workers", "orphan_lives_on")
        os.kill(run.pid, signal.SIGKILL)
        run.child.wait()
        self.assertEqual(run.report()["outcome"], "killed")

    def test_forking_while_another_thread_allocates_does_not_deadlock(self):
        report = self.play("workers", "forks_while_allocating").report()
        self.assertEqual((report["outcome"], report["complete"]), ("ok", True))
