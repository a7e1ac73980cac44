"""`vlmtrace doctor` confirms only what a trace has shown."""

import shutil
import subprocess

from tests.gpu.machine import why_no_gpu
from tests.report.case import ReportTestCase
from tests.support import ANALYZER, SANITIZER, TRACER

ROUTES = ("Linked driver", "dlsym", "cuGetProcAddress", "Virtual memory", "CUDA runtime 12")


class Doctor(ReportTestCase):
    def examine(self, analyzer=ANALYZER, env=None, **options):
        env = {"LD_PRELOAD": SANITIZER and TRACER, **(env or {})}
        return self.trace(analyzer, "doctor", env=env, **options)

    def test_it_sees_each_route_and_leaves_nothing(self):
        run = self.examine()
        for route in ROUTES:
            self.assertRegex(run.stdout, rf"ok +{route} +seen")
        self.assertIn("Tracing works here", run.stdout)
        self.assertEqual(list(run.folder.iterdir()), [])

    def test_a_library_that_records_nothing_fails(self):
        self.skip_if_sanitized("the real library has to be preloaded after the sanitizer's")
        folder = self.scratch()
        empty = ["cc", "-shared", "-xc", "/dev/null", "-o", folder / "libvlmtrace.so"]
        subprocess.run(empty, check=True)
        run = self.examine(shutil.copy(ANALYZER, folder), status=1)
        self.assertIn("FAILED", run.stdout)
        self.assertNotIn(" seen\n", run.stdout.replace("not seen", ""))

    def test_without_a_driver_it_confirms_nothing(self):
        if not why_no_gpu():
            self.skipTest("this machine has a GPU")
        self.assertIn("tracing is not confirmed", self.examine(gpus=None).stdout)

    def test_an_unusable_folder_fails(self):
        run = self.examine(folder="/dev/null/traces", status=1)
        self.assertRegex(run.stdout, r"FAILED +Trace folder +cannot write")

    def test_a_python_that_is_none_fails(self):
        for path, cause in (("/no/python", "No such file"), ("/bin/true", "did not answer")):
            run = self.trace(ANALYZER, "doctor", "--python", path, status=1)
            self.assertIn(cause, " ".join(run.stdout.split()))

    def test_a_stale_preload_is_the_one_failure(self):
        self.skip_if_sanitized("the real library has to be preloaded after the sanitizer's")
        run = self.examine(env={"LD_PRELOAD": "/gone/libvlmtrace.so"}, status=1)
        self.assertEqual(run.stdout.count("FAILED"), 1)
        self.assertRegex(run.stdout, "FAILED +Preload +/gone/libvlmtrace.so")

    def test_other_preloads_are_named(self):
        self.skip_if_sanitized("the real library has to be preloaded after the sanitizer's")
        run = self.examine(env={"LD_PRELOAD": "libm.so.6"})
        self.assertRegex(run.stdout, r"warning +Other preloads +libm.so.6")


class MissedAllocations(ReportTestCase):
    def notes(self, script):
        return " ".join(self.play(script, status=0).report()["notes"])

    def test_a_report_points_to_the_doctor(self):
        unseen = "address = take(4000, call=behind_the_tracer())"
        prologue = """
def behind_the_tracer():
    libc = ctypes.CDLL("libc.so.6")
    libc.dlvsym.restype = ctypes.c_void_p
    dlsym = ctypes.CFUNCTYPE(*[ctypes.c_void_p] * 3)(libc.dlvsym(None, b"dlsym", b"GLIBC_2.34"))
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, size_t, ctypes.c_int)(
        dlsym(cuda._handle, b"cuMemAlloc_v2"))
take(1)
"""
        for then in ("give_back(address)", "tensor(address, 10)", "take(1); free_mib()"):
            self.assertIn("vlmtrace doctor", self.notes(f"{prologue}{unseen}; {then}"), then)

    def test_a_sound_trace_does_not(self):
        self.assertEqual(self.notes("release(*tensor_or_die(4000, 'kv_cache')); free_mib()"), "")
