"""One program for each hazard comes to no harm, and its trace is still right.

tests/preload has errno, CUDA's last error, reused descriptors, stream capture, abort and _exit.
"""

import ctypes.util
import shutil
import signal

from tests.support import BUILD, MIB, TRACER, TracedTestCase, json_report

PROGRAMS = BUILD / "hazards"


class Hazards(TracedTestCase):
    def survive(self, program, *arguments, **options):
        run = self.trace(PROGRAMS / program, *arguments, **options)
        self.assertTrue(run.report()["complete"], run.report()["notes"])
        return run

    def survive_exactly(self, program, *arguments, **options):
        run = self.survive(program, *arguments, **options)
        self.assertEqual(run.counts()[:3], run.booked_counts()[:3])
        self.assertEqual((len(run.traces), run.report()["outcome"]), (1, "ok"))
        return run

    def test_forks_from_many_threads_under_load(self):
        self.survive_exactly("fork_under_load")

    def test_forks_while_a_first_call_is_in_a_wrapped_dlopen(self):
        self.survive_exactly("watched_loader")

    def test_vfork_posix_spawn_and_system(self):
        self.survive_exactly("spawning")

    def test_exec_gives_two_traces_of_one_launch(self):
        report = self.survive("exec_self").report()
        peaks = [process["peak_bytes"] for process in report["processes"]]
        self.assertEqual((report["outcome"], peaks), ("ok", [MIB + 512, 2 * MIB + 512]))

    def test_a_daemon_is_traced_and_its_files_are_left_alone(self):
        run = self.survive("daemonising", env={"VLMTRACE_DIR": "traces"})
        self.assertEqual(run.facts, {"own_size": 0})
        self.assertEqual([process["live_bytes"] for process in run.report()["processes"]], [512])

    def test_a_crash_is_the_programs_own_and_loses_nothing(self):
        run = self.survive("crashing", status=-signal.SIGSEGV)
        self.assertEqual(run.report()["outcome"], "killed")
        self.assertGreater(run.counts().live_bytes, 64 * MIB)

    def test_exit_from_a_signal_handler(self):
        for _ in range(10):
            self.assertEqual(self.survive("exit_in_handler").report()["outcome"], "ok")

    def test_exceptions_and_cancellation_pass_through_a_hook(self):
        run = self.survive_exactly("throwing", env={"LD_PRELOAD": f"{TRACER}:{PROGRAMS}/shim.so"})
        self.assertEqual(run.facts, {"caught": 3, "cancelled": 1, "destroyed": 8})

    def test_a_hook_is_no_cancellation_point(self):
        self.survive_exactly("pending_cancellation")

    def test_a_small_stack(self):
        self.skip_if_sanitized("a sanitizer needs a larger stack itself")
        self.survive_exactly("small_stack")

    def test_libraries_that_come_and_go_keep_their_own_names(self):
        run = self.survive_exactly("loading_race", PROGRAMS / "first.so", PROGRAMS / "second.so")
        (device,) = json_report(run.folder, "--at", "end", "--holders", "1000")["devices"]
        held = dict.fromkeys(("first", "second"), 0)
        for holder in device["holders"]:
            for name in held.keys() & {frame["function"] for frame in holder["stack"]}:
                held[name] += holder["bytes"]
        self.assertEqual(held, {"first": 100 * 1024, "second": 100 * 2048})

    def test_rtld_next_and_dlerror(self):
        self.run_untraced(PROGRAMS / "looking_up")
        self.survive_exactly("looking_up")

    def test_calls_before_main_and_after_it(self):
        run = self.survive("outside_main")
        self.assertEqual((run.counts().allocations, run.counts().peak_bytes), (2, 3 * MIB))

    def test_exit_while_threads_are_in_hooks(self):
        for _ in range(10):
            self.assertEqual(self.survive("busy_exit").report()["outcome"], "ok")

    def test_a_closed_descriptor_is_opened_again(self):
        self.survive_exactly("closing_descriptors")

    def test_a_launch_that_never_uses_cuda_gets_no_thread_file_or_message(self):
        run = self.trace(PROGRAMS / "no_cuda")
        self.assertEqual(run.facts, self.run_untraced(PROGRAMS / "no_cuda").facts)
        self.assertEqual((run.stderr, run.folder.exists()), ("", False))

    def test_the_library_preloaded_twice_counts_once(self):
        copy = shutil.copy(TRACER, self.scratch())
        for second in (TRACER, copy):
            run = self.survive_exactly("looking_up", env={"LD_PRELOAD": f"{TRACER}:{second}"})
            self.assertEqual(len(run.tracer_lines), 1)

    def beside_allocator(self, name):
        library = ctypes.util.find_library(name) or self.skipTest(f"lib{name} is not installed")
        self.skip_if_sanitized("a sanitizer brings its own malloc")
        for order in (f"{TRACER}:{library}", f"{library}:{TRACER}"):
            for program in ("fork_under_load", "spawning", "small_stack", "looking_up"):
                self.survive_exactly(program, env={"LD_PRELOAD": order})

    def test_beside_jemalloc(self):
        self.beside_allocator("jemalloc")

    def test_beside_tcmalloc(self):
        self.beside_allocator("tcmalloc_minimal")
