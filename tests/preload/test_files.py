"""Where traces go, who may read them, and what the tracer says on stderr."""

import os
import signal
import stat

from tests.preload.case import PreloadTestCase
from tests.support import json_report


class Files(PreloadTestCase):
    def test_a_trace_is_private_whatever_the_umask(self):
        run = self.play("endings", "no_failure", 0, umask=0)
        self.assertEqual(len(run.traces), 1)
        for file in run.folder.iterdir():
            self.assertEqual(stat.S_IMODE(file.stat().st_mode), 0o600, file)

    def test_the_default_folder_is_the_users_own_in_the_temporary_folder(self):
        temporary = self.scratch()
        run = self.play("endings", "no_failure", 0, env={"VLMTRACE_DIR": None, "TMPDIR": temporary})
        folder = temporary / f"vlmtrace-{os.getuid()}"
        self.assertEqual(json_report(folder)["processes"][0]["pid"], run.pid)
        self.assertEqual(stat.S_IMODE(folder.stat().st_mode), 0o700)

    def test_missing_parent_folders_are_made(self):
        run = self.play("endings", "no_failure", 0, folder=self.scratch() / "a" / "b" / "c")
        self.assertEqual(len(run.traces), 1)

    def test_a_program_that_never_uses_cuda_leaves_and_prints_nothing(self):
        for command, status in ((["true"], 0), (["false"], 1), (["sh", "-c", "ls; exit 3"], 3)):
            run = self.trace(*command, status=status)
            self.assertEqual((run.folder.exists(), run.stderr), (False, ""), command)

    def test_linking_cuda_is_not_using_it(self):
        run = self.play("phases", "without_cuda")
        self.assertEqual((run.folder.exists(), run.stderr), (False, ""))

    def test_an_unusable_folder_is_reported_once_and_the_program_runs_on(self):
        obstacle = self.scratch() / "a-file"
        obstacle.touch()
        run = self.play("churn", "threads", 2, 100, folder=obstacle / "traces")
        self.assertEqual(run.booked_counts().allocations, 200)
        self.assertEqual(len(run.tracer_lines), 1, run.stderr)
        self.assertIn(str(obstacle), run.stderr)
        self.assertIn("VLMTRACE_DIR", run.stderr)


class Messages(PreloadTestCase):
    def last_words(self, run):
        """What follows the opening line: a few lines, all marked, that end with the next step."""
        self.assertEqual(run.stderr.splitlines(), run.tracer_lines)
        lines = run.tracer_lines[1:]
        self.assertIn(len(lines), range(2, 12), run.stderr)
        self.assertIn("vlmtrace report", lines[-1])
        self.assertIn(str(run.folder), lines[-1])
        return "\n".join(lines)

    def test_a_good_run_says_only_where_its_trace_goes(self):
        run = self.play("endings", "no_failure", 0)
        self.assertEqual((run.stdout, run.stderr), ("", f"vlmtrace: tracing to {run.traces[0]}\n"))

    def test_a_failed_call_is_told_before_the_program_can_abort(self):
        text = self.last_words(self.play("endings", "failure", "abort", status=-signal.SIGABRT))
        self.assertIn("cuMemAlloc", text)

    def test_an_oom_gives_the_request_and_the_totals_by_phase(self):
        text = self.last_words(self.play("phases", "out_of_memory", status=1, gpus="2000MiB"))
        self.assertRegex(text, r"900(\.0+)? MiB")
        self.assertRegex(text, r"(?i)kv.cache\W+768(\.0+)? MiB")
        self.assertRegex(text, r"(?i)vision.activations\W+96(\.0+)? MiB")

    def test_a_bad_exit_gives_the_totals(self):
        for how in (3, "_3"):
            text = self.last_words(self.play("endings", "no_failure", how, status=3))
            self.assertRegex(text, r"64(\.0+)? MiB")
