"""The tracer changes nothing that the program can see, and brings nothing into its process."""

import re
import subprocess

from tests.preload.case import PreloadTestCase
from tests.support import TRACER

GLIBC = r"(libc|libm|libdl|libpthread|librt|ld-linux[-\w]*)\.so\.\d+"
OWN_EXPORTS = (
    r"cu[A-Z]\w+|cuda[A-Z]\w+|_ZN3c10\w+|vlmtrace_\w+|dlsym|dlclose|_[eE]xit|quick_exit|abort"
    r"|sigaction|signal|__sysv_signal|sigprocmask|pthread_sigmask|kill|killpg"
)


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def exports():
    lines = output_of("nm", "--dynamic", "--defined-only", TRACER).splitlines()
    return {name.split("@")[0] for _, kind, name in map(str.split, lines) if kind != "A"}


class Library(PreloadTestCase):
    def test_it_needs_only_glibc(self):
        self.skip_if_sanitized("this build needs the sanitizer's library")
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", TRACER))
        self.assertIn("libc.so.6", needed)
        self.assertEqual([name for name in needed if not re.fullmatch(GLIBC, name)], [])

    def test_it_exports_its_hooks_and_nothing_of_libunwind_or_zstd(self):
        self.assertIn("cuMemAlloc_v2", exports())
        self.assertEqual([name for name in exports() if not re.fullmatch(OWN_EXPORTS, name)], [])

    def test_probes_find_no_cuda_where_there_is_none(self):
        hooks = [name for name in exports() if name.startswith("cu")]
        self.assertTrue(hooks)
        found = self.play("lookup", "probe", "getpid", *hooks, "cudnnCreate", "cuInit").facts
        self.assertEqual({name: count for name, count in found.items() if count}, {"getpid": 4})

    def test_dlsym_still_searches_from_its_caller(self):
        self.play("plugin_host", "scope_of_caller", self.programs / "plugin.13.so")


class Guest(PreloadTestCase):
    def test_the_gpu_is_used_exactly_as_without_the_tracer(self):
        for program, scenario in (
            ("runtime_memory.13", "reset"),
            ("driver_memory", "reset_with_survivors"),
            ("virtual_memory", "no_context"),
            ("graphs", "busy_capture"),
            ("devices", "physical_on_other_device"),
            ("devices", "pool_of_other_device"),
        ):
            traced = self.play(program, scenario, gpus="8GiB,8GiB")
            untraced = self.run_untraced(self.programs / program, scenario, gpus="8GiB,8GiB")
            self.assertEqual(traced.books().devices, untraced.books().devices, traced)

    def test_a_stack_seen_before_takes_the_unwinders_fast_path(self):
        self.assertLess(self.play("unwinding").facts["calls"], 100)

    def test_errno_is_kept(self):
        expected = self.run_untraced(self.programs / "guest", "errno_after_calls").facts
        self.assertEqual(self.play("guest", "errno_after_calls").facts, expected)
        unwritable = self.play("guest", "errno_after_calls", folder="/dev/null/traces")
        self.assertEqual(unwritable.facts, expected)

    def test_it_does_not_initialise_the_driver(self):
        self.play("guest", "before_initialising")

    def test_it_makes_no_context(self):
        self.play("guest", "without_a_context")

    def test_null_arguments_get_the_drivers_own_error(self):
        self.play("guest", "null_outputs")

    def test_it_takes_no_signal_and_installs_no_handler(self):
        self.play("guest", "signals")

    def test_it_never_writes_to_a_descriptor_that_the_program_has_reused(self):
        for mapped in (0, 1):
            run = self.play("guest", "reuses_descriptors", ".vlmt", env={"VLMTRACE_MMAP": mapped})
            self.assertGreater(run.facts["replaced"], 0)
            self.assertEqual(run.facts["own_size"], 0)

    def test_a_limit_on_file_size_does_not_end_the_program(self):
        for mapped in (0, 1):
            run = self.play("guest", "file_size_limit", env={"VLMTRACE_MMAP": mapped})
            self.assertEqual(run.booked_counts().allocations, 100_000)
            self.assertIn(len(run.tracer_lines), (1, 2), run.stderr)
