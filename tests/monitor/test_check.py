"""`vlmtrace check`: what passes, what fails, and what it names."""

import json

from tests.monitor.case import MonitorTestCase
from tests.support import MIB, analyze

SIZES = {"vision_weights": 600, "audio_weights": 400, "llm_weights": 5000, "kv_cache": 4000}
SIZES |= {"cuda_graphs": 200, "gradients": 400, "optimizer_state": 800}
SIZES |= {"vision_activations": 1000, "audio_activations": 200, "llm_activations": 600}
# Segments are of any size, and passes come in any order and number.
WORK = """
    import random
    sizes = {sizes}
    def hold(phase):
        address = take(sizes[phase] + random.randrange(0, 200, 2), "unknown")
        tensor(address, sizes[phase], phase)
        return address
    release(*tensor_or_die(2, "unknown"))  # from here on, a block is a segment
    passes = [phase for phase in sizes if "activations" in phase]
    for phase in sizes:
        phase in passes or hold(phase)
    for phase in random.sample(passes * 9, 27)[: random.randint(20, 27)]:
        release(hold(phase), sizes[phase])
"""


class Check(MonitorTestCase):
    def work(self, **changes):
        return self.play(WORK.format(sizes=SIZES | changes), status=0).folder

    def problems(self, *arguments):
        result = analyze("check", *arguments, "--format", "json")
        verdict = json.loads(result.stdout)
        self.assertEqual(result.returncode, 3 if verdict["problems"] else 0)
        self.assertEqual(verdict["passed"], not verdict["problems"])
        return verdict["problems"]

    def kinds(self, *arguments):
        return [problem["kind"] for problem in self.problems(*arguments)]

    def baseline(self):
        file = self.scratch() / "memory.json"
        self.assertEqual(self.kinds(self.work(), "--save", file), [])
        self.assertLess(file.stat().st_size, 8000)
        return file

    def test_twenty_reruns_pass(self):
        baseline = self.baseline()
        for _ in range(20):
            self.assertEqual(self.problems(self.work(), "--baseline", baseline), [])

    def test_a_growth_of_five_percent_is_named_in_each_phase(self):
        baseline = self.baseline()
        for phase, mib in SIZES.items():
            folder = self.work(**{phase: mib * 105 // 100})
            (problem,) = self.problems(folder, "--baseline", baseline)
            self.assertEqual((problem["phase"], problem["holder"]), (phase, "tensor (toy.py)"))
            self.assertIn(f"{phase} grew by {mib // 20} MiB (5.0%)", problem["text"])
        self.assertEqual(self.kinds(folder, "--baseline", baseline, "--tolerance", "6%"), [])

    def test_a_baseline_is_a_trace_a_pack_or_a_report(self):
        folder, grown, scratch = self.work(), self.work(kv_cache=4200), self.scratch()
        analyze("pack", folder, "-o", scratch / "a.zip")
        analyze("report", folder, "--format", "json", "-o", scratch / "a.json")
        windows = "\ufeff" + (scratch / "a.json").read_text().replace("\n", "\r\n")
        (scratch / "b.json").write_text(windows)
        for baseline in (folder, *scratch.iterdir()):
            self.assertEqual(self.kinds(folder, "--baseline", baseline), [], baseline)
            self.assertEqual(self.kinds(grown, "--baseline", baseline), ["growth"], baseline)

    def test_limits(self):
        folder = self.work()
        self.assertEqual(self.kinds(folder, "--max", "kv_cache=4000M", "--min-headroom", "1G"), [])
        (problem,) = self.problems(folder, "--max=kv_cache=3999MiB", "--max=llm_weights=5G")
        self.assertEqual((problem["phase"], problem["bytes"]), ("kv_cache", 4000 * MIB))
        self.assertEqual(self.kinds(folder, "--max", "total=12000M"), ["over-limit"])
        self.assertEqual(self.kinds(folder, "--min-headroom", "7600M"), ["headroom"])

    def test_running_out(self):
        folder, saved = self.play("take(30000, 'kv_cache')").folder, self.scratch() / "a.json"
        self.assertEqual(self.kinds(folder, "--save", saved), ["oom"])
        self.assertFalse(saved.exists())
        self.assert_refused(["check", self.work(), "--baseline", folder], 1, "ran out of memory")

    def test_a_leak_that_has_not_yet_filled_the_gpu(self):
        script = """
            take(4000, "llm_weights")
            kept = []
            for _ in range(200):
                working = serve(500, "llm_activations")
                kept.append(compute_logits(10))
                give_back(working)
                if len(kept) > {most}:
                    give_back(kept.pop(0))
        """
        self.assertEqual(self.kinds(self.play(script.format(most=999), 0).folder), ["leak"])
        self.assertEqual(self.kinds(self.play(script.format(most=20), 0).folder), [])

    def test_an_incomplete_run_never_passes_in_silence(self):
        self.assertEqual(self.kinds(self.play("take(1); sys.exit(7)", 7).folder), ["incomplete"])
        (trace,) = self.work().glob("*.vlmt")
        trace.write_bytes(trace.read_bytes()[:-200])
        self.assertIn("incomplete", self.kinds(trace))
        run = self.server("take(100, 'kv_cache')")
        self.assertIn("is still running", analyze("check", run.folder).stdout)
        self.assertIn("was killed", analyze("check", run.kill().folder).stdout)

    def test_a_caught_failure_leaves_no_headroom(self):
        script = "attempt(30000)\nfor _ in range(100): give_back(take(500, 'kv_cache'))"
        folder = self.play(script, status=0).folder
        self.assertEqual(self.kinds(folder), [])
        self.assertEqual(self.kinds(folder, "--min-headroom", "1G"), ["headroom"])

    def test_no_limit_is_dropped_in_silence(self):
        folder = self.work()
        self.assertEqual(self.kinds(folder, "--max=total=1G", "--max=total=99G"), ["over-limit"])
        self.assertIn("checked nothing", analyze("check", folder, "--max=weights=1M").stdout)
        self.assert_refused(["check", folder, self.work()], 2, "one run at a time")
        self.assert_refused(["check", folder, "--save", folder / "base"], 2, "ends in .json")

    def test_wrong_calls(self):
        folder, file = self.work(), self.scratch() / "a.json"
        self.assert_refused(["check", folder, "--max", "kv-cach=1G"], 2, "did you mean kv_cache")
        self.assert_refused(["check", folder, "--max", "kv_cache"], 2, "a phase and a size")
        self.assert_refused(["check", folder, "--tolerance", "lots"], 2, "a percentage")
        for text, complaint in ("{", "cannot read"), ("{}", "not a report"):
            file.write_text(text)
            self.assert_refused(["check", folder, "--baseline", file], 1, complaint)
