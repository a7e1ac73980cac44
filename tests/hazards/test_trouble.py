"""Trouble of the tracer's own gives one message with its cause, and the program runs on."""

import os
import resource
import shutil
import subprocess

from tests.support import (
    BUILD,
    MIB,
    SIM,
    TRACER,
    TracedTestCase,
    analyze,
    json_report,
    with_sanitizer,
)

PROGRAMS = BUILD / "hazards"
MANY = 5_000  # rounds, for more than 1 MiB of chunks
IN_PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]


class Trouble(TracedTestCase):
    def resume(self, rounds=10, interfere=lambda run: None, prefix=(), env=None, **options):
        command = [*prefix, PROGRAMS / "resuming", "with_pause", rounds]
        run = self.start(*command, env={"VLMTRACE_QUIET": 1, **(env or {})}, **options)
        interfere(run.wait_until_ready())
        return self.expect_status(run, 0)

    def assert_one_message(self, run, cause):
        self.assertEqual(len(run.tracer_lines), 1, run.stderr)
        self.assertRegex(run.tracer_lines[0], cause)

    def assert_whole(self, run):
        self.assert_counts(run, run.booked_counts())

    def assert_ends_early(self, run):
        report = run.report()
        self.assertFalse(report["complete"])
        self.assertIn("ends early", " ".join(report["notes"]))
        self.assertGreater(report["processes"][0]["live_bytes"], 64 * MIB)

    def on_a_disk(self, options, rounds, **more):
        """Runs with `traces` on a file system of its own, and copies that out afterwards."""
        if subprocess.run([*IN_PRIVATE_MOUNTS, "mount -t tmpfs none /mnt"]).returncode:
            self.skipTest("this machine allows no private mounts")
        script = f'mkdir disk; mount -t tmpfs -o {options} none disk; LD_PRELOAD=$P "$@"'
        prefix = [*IN_PRIVATE_MOUNTS, f"{script}; cp -r disk traces", "sh"]
        env = {"P": with_sanitizer(TRACER), "LD_PRELOAD": None, "VLMTRACE_DIR": "disk", **more}
        return self.resume(rounds, prefix=prefix, env=env)

    def test_a_read_only_folder(self):
        self.assert_one_message(self.on_a_disk("ro", 10), "Read-only file system.*VLMTRACE_DIR")

    def test_a_disk_that_is_full_from_the_start(self):
        run = self.on_a_disk("size=64k", 10)
        self.assert_one_message(run, "No space left")
        self.assertEqual(run.traces, [])

    def test_a_disk_that_fills_up(self):
        for is_mapped in (0, 1):
            run = self.on_a_disk("size=2500k", MANY, VLMTRACE_MMAP=is_mapped)
            self.assert_one_message(run, "No space left")
            self.assert_ends_early(run)

    def test_a_file_size_limit_that_is_reached(self):
        def limit(run):
            resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (1500 << 10, 1500 << 10))

        for is_mapped in (0, 1):
            run = self.resume(MANY, limit, env={"VLMTRACE_MMAP": is_mapped})
            self.assert_one_message(run, "File too large")
            self.assert_ends_early(run)

    def test_a_deleted_trace(self):
        run = self.resume(MANY, lambda run: shutil.rmtree(run.folder))
        self.assert_one_message(run, "it was deleted")
        self.assertFalse(run.folder.exists())

    def test_a_truncated_trace_that_is_not_mapped(self):
        def truncate(run):
            os.truncate(run.traces[0], 0)

        self.assert_one_message(self.resume(MANY, truncate, env={"VLMTRACE_MMAP": 0}), "truncated")

    def test_thinning_neither_follows_a_link_nor_overwrites_a_file(self):
        other = self.scratch() / "other"
        other.write_text("precious")

        def in_the_copys_place(run):
            os.symlink(other, f"{run.traces[0]}.part")

        run = self.resume(2 * MANY, in_the_copys_place, env={"VLMTRACE_MAX_FILE": "4M"})
        self.assert_one_message(run, "File exists")
        self.assertEqual(other.read_text(), "precious")

    def test_a_trace_that_is_renamed_is_followed_and_its_old_name_left_alone(self):
        def rename(run):
            trace = run.traces[0]
            trace.rename(run.folder / "moved.vlmt")
            trace.write_text("precious")

        run = self.resume(2 * MANY, rename, env={"VLMTRACE_MAX_FILE": "4M"})
        self.assertEqual((run.stderr, run.traces[0].read_text()), ("", "precious"))
        (process,) = json_report(run.folder / "moved.vlmt")["processes"]
        self.assertEqual(process["allocations"], run.booked_counts().allocations)

    def test_a_disk_that_hangs(self):
        env = {"LD_PRELOAD": f"{PROGRAMS}/hung_disk.so:{TRACER}", "VLMTRACE_MAX_FILE": "4M"}
        self.assert_one_message(self.resume(4 * MANY, env=env), "does not answer")

    def test_no_shared_mappings(self):
        self.skip_if_sanitized("a sanitizer needs mmap before libc is ready")
        run = self.resume(env={"LD_PRELOAD": f"{TRACER}:{PROGRAMS}/no_mappings.so"})
        self.assert_one_message(run, "not mapped .No such device")
        self.assert_whole(run)

    def test_no_nvml(self):
        folder = self.scratch()
        shutil.copy(SIM / "libcuda.so.1", folder)
        (folder / "libnvidia-ml.so.1").touch()  # hides any that this machine has
        run = self.resume(env={"LD_LIBRARY_PATH": folder})
        self.assert_one_message(run, "cannot use NVML")
        self.assert_whole(run)

    def test_nvml_that_hangs(self):
        run = self.resume(env={"LD_LIBRARY_PATH": f"{PROGRAMS}/hung:{SIM}"})
        self.assert_one_message(run, "NVML does not answer")
        self.assert_whole(run)

    def test_a_bad_setting(self):
        for name, value in (("MMAP", "maybe"), ("MAX_FILE", "256"), ("MAX_FOLDER", "2 gigs")):
            run = self.resume(env={f"VLMTRACE_{name}": value})
            self.assert_one_message(run, f"VLMTRACE_{name} must be")
            self.assert_whole(run)
        result = analyze("run", "--max-file", "1M", "true")
        self.assertEqual((result.returncode, result.stderr.count("4M or more")), (2, 1))

    def test_a_bad_rules_file(self):
        rules = self.scratch() / "my.rules"
        rules.write_bytes(b"\xef\xbb\xbf# mine\r\n\r\nnonsense here\r\n")
        for path, cause in ((rules, r"my\.rules:3: "), (rules.with_name("gone"), "No such file")):
            run = self.resume(env={"VLMTRACE_RULES": path})
            self.assert_one_message(run, cause)
            self.assert_whole(run)

    def test_stderr_that_nobody_reads(self):
        reading, writing = os.pipe()
        self.addCleanup(lambda: list(map(os.close, (reading, writing))))
        os.write(writing, bytes(64 << 10))
        prefix = ["bash", "-c", f'exec "$@" 2>&{writing}', "bash"]
        self.assert_whole(self.resume(prefix=prefix, pass_fds=[writing], env={"VLMTRACE_QUIET": 0}))
