"""An engine's own command, model and flags are recorded, whatever started it."""

import json
import shlex
import signal
import sys

from tests.report.case import HERE, FindingsTestCase
from tests.support import ANALYZER, SANITIZER, TRACER, analyze, json_report

# Like vLLM's, its first process leaves the GPU to a worker. It fails while serving.
WORK = """
take(9000, "llm_weights"); profile(500, "vision_activations"); free_mib(); take(9500, "kv_cache")
serve(1000, "vision_activations"); serve(900, "vision_activations")
"""
ENGINE = """
import os, subprocess, sys
sys.exit(subprocess.call([sys.executable, "-S", "-c", "from toy import *\\n" + os.environ["WORK"]]))
"""
FRACTION = "--gpu-memory-utilization"
PYTHON = [sys.executable, "-S"]


class WaysOfStarting(FindingsTestCase):
    def setUp(self):
        self.bin = self.scratch()
        self.model_folder = self.model(9000, model_type="llava")
        self.vllm = self.program("vllm", ENGINE)
        self.serve = [self.vllm, "serve", self.model_folder, FRACTION, "0.95"]

    def program(self, name, source, interpreter=f"{sys.executable} -S"):
        path = self.bin / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!{interpreter}\n{source}\n")
        path.chmod(0o755)
        return path

    def script(self, *commands):
        lines = (shlex.join(map(str, command)) for command in commands)
        return self.program("serve.sh", "\n".join([*lines, "exit $?"]), "/bin/sh")

    def launcher(self, *commands, name="launch.py"):
        """Runs the commands side by side."""
        words = [list(map(str, command)) for command in commands]
        children = f"[subprocess.Popen(command) for command in {words!r}]"
        source = f"import subprocess, sys\nsys.exit(max([child.wait() for child in {children}]))"
        return self.program(name, source)

    def both_ways(self, *command, work=WORK, status=1, env=None):
        """Yields a run with the preload alone, and one under `vlmtrace run`."""
        env = {
            "PYTHONPATH": f"{HERE}:{self.bin}",
            "VLMTRACE_RULES": HERE / "toy.rules",
            "WORK": work,
            **(env or {}),
        }
        yield self.trace(*command, status=status, env=env)
        preload = ["env", f"LD_PRELOAD={SANITIZER}:{TRACER}"] if SANITIZER else []
        env["LD_PRELOAD"] = None
        yield self.trace(*preload, ANALYZER, "run", "--", *command, status=status, env=env)

    def launches(self, run):
        listed = json.loads(analyze("list", run.folder, "--format", "json").stdout)
        return [json_report(run.folder, "--launch", launch["launch"]) for launch in listed]

    def assert_is_the_engines(self, run, command):
        report = run.report()
        self.assertTrue(
            report["command"].endswith(shlex.join(map(str, command))), report["command"]
        )
        self.assertEqual(report["model"]["path"], str(self.model_folder))
        self.assertEqual(report["settings"][0]["value"], "0.95")
        self.assertEqual(report["findings"][0]["fixes"][0]["args"][0], FRACTION)
        self.assertEqual((report["launches_found"], report["exit_status"]), (1, 1))
        return report

    def test_a_script_or_a_launcher_gives_the_report_of_a_direct_start(self):
        script = self.script(["true"], ["timeout", 100, *self.serve])
        told = []
        for command in (self.serve, ["sh", script], [self.launcher([script])]):
            for run in self.both_ways(*command):
                report = self.assert_is_the_engines(run, self.serve)
                told.append([report[key] for key in ("command", "settings", "findings")])
            self.assertIn(FRACTION, run.stderr)
        self.assertEqual(told, told[:1] * 6)

    def test_a_module(self):
        self.program("vllm_home/vllm/entrypoints/api_server.py", ENGINE)
        command = ["-m", "vllm.entrypoints.api_server", "--model", *self.serve[2:]]
        path = {"PYTHONPATH": f"{HERE}:{self.bin / 'vllm_home'}"}
        for run in self.both_ways(self.launcher([*PYTHON, *command]), env=path):
            self.assert_is_the_engines(run, command)

    def test_processes_that_overwrite_their_commands_with_a_title(self):
        retitle = """
import ctypes
start, end = map(int, open("/proc/self/stat").read().rpartition(")")[2].split()[45:47])
ctypes.memmove(start, b"VLLM::Worker".ljust(end - start, b"\\0"), end - start)
"""
        self.program("vllm", retitle + ENGINE)
        for run in self.both_ways(self.script(self.serve), work=retitle + WORK):
            report = self.assert_is_the_engines(run, self.serve)
            self.assertEqual(report["processes"][0]["name"], "VLLM::Worker")

    def test_restarts_and_replicas_stay_apart_each_with_its_flags(self):
        commands = [[*self.serve[:-1], fraction] for fraction in ("0.3", "0.4")]
        for parent in (self.script(*commands), self.launcher(*commands)):
            for run in self.both_ways(parent, work="take(100)", status=0):
                fractions = [report["settings"][0]["value"] for report in self.launches(run)]
                self.assertCountEqual(fractions, ["0.3", "0.4"])

    def test_ranks_stay_together_as_do_commands_with_the_users_id(self):
        for name, env in (("torchrun", {}), ("launch.py", {"VLMTRACE_LAUNCH": "job"})):
            launcher = self.launcher(self.serve, self.serve, name=name)
            for run in self.both_ways(launcher, work="take(100)", status=0, env=env):
                (report,) = self.launches(run)
                self.assertEqual(len(report["processes"]), 2)
                self.assertIn(f"{FRACTION} 0.95", report["command"])

    def test_an_engine_that_starts_another_keeps_its_own_command(self):
        runner = self.program("llama-server", ENGINE)
        ollama = self.launcher([runner, "-c", 4096], name="ollama")
        for run in self.both_ways(self.script([ollama, "serve"])):
            self.assertRegex(run.report()["command"], "/ollama serve$")

    def test_a_program_of_no_engine_is_named_and_its_model_found(self):
        check = self.program("check.py", "import toy; toy.take(1)")
        app = self.program("app.py", ENGINE)
        for run in self.both_ways(self.script([check], [app, self.model_folder])):
            report = run.report()
            self.assertRegex(report["command"], "/app.py REDACTED$")
            self.assertEqual(report["model"]["path"], str(self.model_folder))

    def test_so_it_is_when_a_script_is_started_by_its_own_name(self):
        app = self.program("app.py", ENGINE)
        for shell in ("/bin/sh", "/bin/bash", "/usr/bin/env bash"):
            script = self.program("serve", f"{app} --batch-size 8; exit $?", shell)
            for run in self.both_ways(script):
                self.assertRegex(run.report()["command"], "/app.py --batch-size 8$", shell)

    def test_run_learns_from_a_script_that_its_engine_was_killed(self):
        self.program("vllm", "import os, toy; toy.take(100); os.kill(os.getpid(), 9)")
        *_, run = self.both_ways(self.script(self.serve), status=128 + signal.SIGKILL)
        report = run.report()
        self.assertEqual((report["outcome"], report["signal"]), ("killed", signal.SIGKILL))

    def test_a_script_that_succeeds_does_not_hide_its_engines_failure(self):
        *_, run = self.both_ways(self.script(self.serve, ["true"]), status=0)
        self.assert_is_the_engines(run, self.serve)
        self.assertIn("Out of memory on GPU 0", run.stderr)
