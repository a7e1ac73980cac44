"""What the report shows: the moment, the launch, the holders, the stages and the text."""

import json
import shutil

from tests.report.case import ReportTestCase
from tests.support import MIB, TRACER, analyze, json_report, with_sanitizer

STORY = """
import time
take(4000, "llm_weights")
profile(9000, "llm_activations")
for _ in range(4):
    take(1000, "kv_cache")
time.sleep(0.01)
mark("serving")
time.sleep(0.01)
held = serve(700, "vision_activations")
try:
    serve(30000, "vision_activations")
finally:
    give_back(held)
"""


def phases(report):
    return {name: size // MIB for name, size in report["devices"][0]["phases"].items() if size}


class Moments(ReportTestCase):
    def setUp(self):
        self.story = self.play(STORY)

    def test_failure_peak_and_end(self):
        kept = {"llm_weights": 4000, "kv_cache": 4000}
        self.assertEqual(phases(self.story.report()), {**kept, "vision_activations": 700})
        self.assertEqual(
            phases(self.story.report("peak")), {"llm_weights": 4000, "llm_activations": 9000}
        )
        self.assertEqual(phases(self.story.report("end")), kept)

    def test_the_cause_is_the_same_at_any_moment(self):
        self.assertEqual(self.story.report("end")["findings"], self.story.report()["findings"])

    def test_a_time(self):
        (mark,) = self.story.report()["marks"]
        self.assertEqual((mark["name"], mark["used_bytes"]), ("serving", 8000 * MIB))
        for time in (mark["time"], mark["time"][11:]):
            self.assertEqual(
                phases(self.story.report(time)), {"llm_weights": 4000, "kv_cache": 4000}
            )
        self.assertEqual(phases(self.story.report("0s")), {})
        self.assert_refused(["report", self.story.folder, "--at", "1h30m"], 2, "outside the launch")

    def test_a_peak_that_has_its_kv_cache_is_not_called_early(self):
        self.assertEqual(self.play("take(100, 'kv_cache')", status=0).report()["notes"], [])

    def test_growth_by_stage(self):
        stages = self.story.report()["devices"][0]["stages"]
        self.assertEqual(
            [(row["stage"], row["held_bytes"] // MIB, row["peak_bytes"] // MIB) for row in stages],
            [
                ("load", 4000, 4000),
                ("profile", 0, 13000),
                ("other", 4000, 8000),
                ("serve", 700, 8700),
            ],
        )

    def test_each_stage_has_the_peak_of_each_phase(self):
        profile = self.story.report()["devices"][0]["stages"][1]["peak_phases"]
        self.assertEqual(profile["llm_activations"], 9000 * MIB)

    def test_holders_are_grouped_by_stack(self):
        holders = self.story.report()["devices"][0]["holders"]
        self.assertEqual(
            {(row["phase"], row["bytes"] // MIB, row["count"]) for row in holders},
            {("llm_weights", 4000, 1), ("kv_cache", 4000, 4), ("vision_activations", 700, 1)},
        )
        self.assertIn("serve", [frame["function"] for frame in holders[2]["stack"]])

    def test_the_text_leads_with_the_answer_and_fits_a_terminal(self):
        text = self.text(self.story.folder)
        self.assertRegex(
            " ".join(text.split()),
            r"^Out of memory on GPU 0 \(Simulated.*\) while serving, at .* UTC .*"
            r"needed 29\.3 GiB more of vision activations, .* Cause: .*vision-spike",
        )
        self.assertRegex(text, r"\n  Vision activations +700 MiB +4% +# +<- failed here\n")
        self.assertRegex(text, r"\nWhere\n  attempt +toy\.py:\d+\n")
        self.assertLessEqual(max(map(len, text.splitlines())), 80)

    def test_output_to_a_file(self):
        path = self.scratch() / "report.json"
        self.assertEqual(self.text(self.story.folder, "--format=json", "-o", path), "")
        self.assertEqual(json.loads(path.read_text()), self.story.report())


class Rules(ReportTestCase):
    SCRIPT = "def fill(): take(100)\nfill()"

    def rules(self, text):
        path = self.scratch() / "my.rules"
        path.write_text(text)
        return path

    def test_the_users_rules_travel_in_the_trace(self):
        rules = self.rules("phase adapters function=fill")
        run = self.play(self.SCRIPT, status=0, env={"VLMTRACE_RULES": rules})
        shutil.rmtree(rules.parent)
        self.assertEqual(phases(run.report()), {"adapters": 100})

    def test_a_relative_path_holds_for_a_program_that_moves_and_for_a_child_elsewhere(self):
        rules = self.rules("phase adapters function=fill")
        env = {"VLMTRACE_RULES": rules.name}
        # The preload comes after env, so that the launch starts beside the rules.
        beside = ["env", "-C", rules.parent, f"LD_PRELOAD={with_sanitizer(TRACER)}"]
        for first, script in (
            ([], 'import os; os.chdir("/")\n' + self.SCRIPT),
            (["sh", "-c", 'cd /; "$@"', "sh"], self.SCRIPT),
        ):
            run = self.play(script, 0, env={**env, "LD_PRELOAD": None}, wrapper=beside + first)
            self.assertEqual(phases(run.report()), {"adapters": 100}, run.stderr)

    def test_the_analyzer_tags_again(self):
        env = {"VLMTRACE_RULES": self.rules("phase adapters function=fill")}
        run = self.play(self.SCRIPT, status=0, env=env)
        report = json_report(run.folder, "--rules", self.rules("phase workspace function=fill"))
        self.assertEqual(phases(report), {"workspace": 100})

    def test_a_mistake_stops_the_analyzer_but_not_the_program(self):
        rules = self.rules("\nphase adaptors function=fill")
        run = self.play(self.SCRIPT, status=0, env={"VLMTRACE_RULES": rules})
        self.assertRegex(run.stderr, r"my\.rules:2: .*'adaptors'")
        self.assertEqual(phases(run.report()), {"unknown": 100})
        self.assert_refused(["report", run.folder, "--rules", rules], 1, r"my\.rules:2: ")


class Launches(ReportTestCase):
    def test_the_latest_bad_one_is_chosen_and_the_report_says_so(self):
        folder = self.scratch()
        self.play("take(30000)", folder=folder)
        failed = self.play("take(40000)", folder=folder)
        self.play("take(5)", status=0, folder=folder, env={"VLMTRACE_LAUNCH": "healthy"})
        report = json_report(folder)
        self.assertEqual(report["failure"]["pid"], failed.pid)
        self.assertRegex(report["notes"][0], "of 3 launches, this is the latest that ended badly")
        self.assertEqual(json_report(folder, "--launch", "heal")["outcome"], "ok")
        self.assert_refused(
            ["report", folder, "--launch", "zz"], 1, "no launch has the id 'zz'.*healthy"
        )

    def test_a_dead_worker_no_longer_holds_memory(self):
        script = """
            import subprocess
            worker = "from toy import *; take(15000, 'kv_cache'); os.kill(os.getpid(), 9)"
            subprocess.run([sys.executable, "-c", worker])
            take(16000, "weights")
        """
        self.assertEqual(phases(self.play(script, status=0).report()), {"weights": 16000})


class HostileText(ReportTestCase):
    def test_control_characters_never_reach_the_terminal(self):
        script = r"""
            name = "\x1b[2J\x9b\u202e\udcff"
            mark(name)
            exec(compile("take(30000)", name[:-1], "exec"))
        """
        run = self.play(script + "    # \x1b]0;title\x07", env={"CUDA_MODULE_LOADING": "\x1b[31m"})
        for options in ([], ["--format", "json"]):
            text = analyze("report", run.folder, *options).stdout
            self.assertIn("?[2J", text)
            self.assertTrue(text.replace("\n", "").isprintable(), text)
            self.assertNotIn("\\u001", text)
