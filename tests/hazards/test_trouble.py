"""Trouble of the tracer's own gives one message with its cause, and the program runs on."""

import os
import shutil

from tests.hazards.server import MANY, PROGRAMS
from tests.support import SIM, TRACER, TracedTestCase, analyze


class Trouble(TracedTestCase):
    def make_noise(self, rounds=10, prefix=(), env=None, **options):
        command = [*prefix, PROGRAMS / "noisy", rounds]
        run = self.start(*command, env={"VLMTRACE_QUIET": 1, **(env or {})}, **options)
        return self.expect_status(run, 0)

    def assert_one_message(self, run, cause):
        self.assertEqual(len(run.tracer_lines), 1, run.stderr)
        self.assertRegex(run.tracer_lines[0], cause)

    def assert_whole(self, run):
        self.assert_counts(run, run.booked_counts())

    def test_a_disk_that_hangs(self):
        env = {"LD_PRELOAD": f"{PROGRAMS}/hung_disk.so:{TRACER}", "VLMTRACE_MAX_FILE": "4M"}
        self.assert_one_message(self.make_noise(4 * MANY, env=env), "does not answer")

    def test_no_shared_mappings(self):
        self.skip_if_sanitized("a sanitizer needs mmap before libc is ready")
        run = self.make_noise(env={"LD_PRELOAD": f"{TRACER}:{PROGRAMS}/no_mappings.so"})
        self.assert_one_message(run, "not mapped .No such device")
        self.assert_whole(run)

    def test_no_nvml(self):
        folder = self.scratch()
        shutil.copy(SIM / "libcuda.so.1", folder)
        (folder / "libnvidia-ml.so.1").touch()  # hides any that this machine has
        run = self.make_noise(env={"LD_LIBRARY_PATH": folder})
        self.assert_one_message(run, "cannot use NVML")
        self.assert_whole(run)

    def test_nvml_that_hangs(self):
        run = self.make_noise(env={"LD_LIBRARY_PATH": f"{PROGRAMS}/hung:{SIM}"})
        self.assert_one_message(run, "NVML does not answer")
        self.assert_whole(run)

    def test_a_bad_setting(self):
        for name, value in (("MMAP", "maybe"), ("MAX_FILE", "256"), ("MAX_FOLDER", "2 gigs")):
            run = self.make_noise(env={f"VLMTRACE_{name}": value})
            self.assert_one_message(run, f"VLMTRACE_{name} must be")
            self.assert_whole(run)
        result = analyze("run", "--max-file", "1M", "true")
        self.assertEqual((result.returncode, result.stderr.count("4M or more")), (2, 1))

    def test_a_bad_rules_file(self):
        rules = self.scratch() / "my.rules"
        rules.write_bytes(b"\xef\xbb\xbf# mine\r\n\r\nnonsense here\r\n")
        for path, cause in ((rules, r"my\.rules:3: "), (rules.with_name("gone"), "No such file")):
            run = self.make_noise(env={"VLMTRACE_RULES": path})
            self.assert_one_message(run, cause)
            self.assert_whole(run)

    def test_stderr_that_nobody_reads(self):
        reading, writing = os.pipe()
        self.addCleanup(lambda: list(map(os.close, (reading, writing))))
        os.write(writing, bytes(64 << 10))
        prefix = ["bash", "-c", f'exec "$@" 2>&{writing}', "bash"]
        self.assert_whole(
            self.make_noise(prefix=prefix, pass_fds=[writing], env={"VLMTRACE_QUIET": 0})
        )
