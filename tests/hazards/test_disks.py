"""On a disk that is small or full, the program comes first, and tracing resumes when it can."""

import errno
import os
import resource
import shutil
import subprocess
from pathlib import Path

from tests.hazards.server import MANY, ServerTestCase, is_traced, tell, wait_for
from tests.support import ANALYZER, MIB, TRACER, with_sanitizer

IN_PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]


def fill(disk):
    with (disk / "filler").open("ab", buffering=0) as file:
        try:
            while file.write(bytes(4096)):
                continue
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise


def free_bytes(disk):
    status = os.statvfs(disk)
    return status.f_bavail * status.f_frsize


class Disks(ServerTestCase):
    def serve_on(self, options, before=":", prefix=(), **env):
        """Returns the run, and a way into its own file system, which is copied out at the end."""
        if subprocess.run([*IN_PRIVATE_MOUNTS, "mount -t tmpfs none /mnt"]).returncode:
            self.skipTest("this machine allows no private mounts")
        script = f"mkdir disk; mount -t tmpfs -o {options} none disk; {before}; "
        script += 'LD_PRELOAD=$P "$@" || status=$?; cp -r disk traces; exit $status'
        env = {"P": with_sanitizer(TRACER), "LD_PRELOAD": None, "VLMTRACE_DIR": "disk", **env}
        run = self.serve([*IN_PRIVATE_MOUNTS, script, "sh", *prefix], env)
        return run, Path(f"/proc/{run.pid}/cwd/disk")

    def test_a_read_only_folder_still_gives_the_line_on_stderr(self):
        run, _ = self.serve_on("ro")
        (line,) = self.troubles(self.fail_and_exit(run))
        self.assertRegex(line, "Read-only file system.*VLMTRACE_DIR")
        self.assertIn("llm_weights 4.0 GiB", run.stderr)
        self.assertNotIn("post-mortem", run.stderr)

    def test_a_disk_that_is_too_small_is_left_empty(self):
        run, _ = self.serve_on("size=64k")
        (line,) = self.troubles(self.fail_and_exit(run))
        self.assertIn("No space left", line)
        self.assertEqual(run.traces, [])

    def test_a_disk_that_is_full_at_the_start(self):
        run, disk = self.serve_on("size=16m", "head -c 16M /dev/zero >disk/filler")
        (disk / "filler").unlink()
        wait_for(lambda: is_traced(disk))
        self.assertTrue(self.assert_as_undisturbed(self.fail_and_exit(run))["complete"])

    def test_run_starts_its_command_though_there_is_no_room_for_the_folder(self):
        options = "size=16m,nr_inodes=4", "touch disk/1 disk/2 disk/3", [ANALYZER, "run", "--"]
        run, disk = self.serve_on(*options, VLMTRACE_DIR="disk/new")
        for name in "123":
            (disk / name).unlink()
        self.assertIn("Cause:", self.fail_and_exit(run).stderr)

    def test_run_names_the_signal_though_it_cannot_write_it_down(self):
        run, disk = self.serve_on("size=16m", prefix=[ANALYZER, "run", "--"])
        fill(disk)
        print("abort", file=run.child.stdin, flush=True)
        self.assertIn("signal 6", run.finish().stderr)

    def test_a_disk_that_is_full_for_a_time(self):
        for is_mapped, rounds in ((1, MANY // 4), (0, MANY // 4), (1, 4 * MANY)):
            run, disk = self.serve_on("size=64m", VLMTRACE_MMAP=is_mapped)
            fill(disk)
            tell(run, f"work {rounds}", f"work {rounds}")
            wait_for(lambda run=run: "No space left" in run.stderr)
            (disk / "filler").unlink()
            wait_for(lambda disk=disk: is_traced(disk))
            self.assert_as_undisturbed(self.fail_and_exit(run))
            self.assertEqual(len(self.troubles(run)), 1, run.stderr)

    def test_a_failure_on_a_full_disk_takes_the_place_of_older_events(self):
        run, disk = self.serve_on("size=32m")
        tell(run, f"work {2 * MANY}")
        fill(disk)
        self.assert_as_undisturbed(self.fail_and_exit(tell(run, f"work {MANY}")))

    def test_the_caps_follow_the_free_space(self):
        run, disk = self.serve_on("size=16m")
        for _ in range(60):
            self.assertGreater(free_bytes(disk), 8 * MIB)
            tell(run, f"work {MANY // 4}")
        self.assert_as_undisturbed(self.fail_and_exit(run))
        self.assertEqual(self.troubles(run), [])

    def test_the_last_of_a_disk_is_left_to_the_program(self):
        run, disk = self.serve_on("size=16m", "head -c 13M /dev/zero >disk/filler")
        tell(run, f"work {2 * MANY}")
        self.assertGreaterEqual(free_bytes(disk), 2 * MIB)
        self.fail_and_exit(run)

    def test_finished_traces_make_room_on_a_small_disk(self):
        old = self.expect_status(tell(self.serve(), f"work {MANY}"), 0)
        stock = self.scratch()
        for number in range(7):
            shutil.copy(old.traces[0], stock / f"20260101-000000-0000000{number}-1-00000000.vlmt")
        run, disk = self.serve_on("size=16m", f"cp {stock}/* disk")
        wait_for(lambda: free_bytes(disk) > 7 * MIB)
        self.assertEqual(self.fail_and_exit(run).report()["outcome"], "oom")

    def test_a_file_size_limit_is_a_cap(self):
        for is_mapped in (0, 1):
            run = self.serve(env={"VLMTRACE_MMAP": is_mapped})
            resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (12 * MIB, 12 * MIB))
            self.assert_as_undisturbed(self.fail_and_exit(tell(run, f"work {8 * MANY}")))

    def test_a_file_size_limit_that_leaves_no_room(self):
        run = self.serve()
        resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (1500 << 10, 1500 << 10))
        (line,) = self.troubles(self.fail_and_exit(tell(run, f"work {MANY}")))
        self.assertIn("File too large", line)
        self.assertIn("ends early", " ".join(run.report()["notes"]))
