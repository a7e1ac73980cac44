"""The judge itself: its forked runs, its experiments, and the edits that it makes for fixes."""

import itertools

from tests.accuracy import cases, fixes, judging, testing, truth
from tests.accuracy.experiments import AMPLE_MIB
from tests.support import BUILD, MIB

# For each kind of fix: a family, a kind of fault that it must cure there, and a strong factor.
CURES = """
scale-input            image_chat         vision-spike        0.03
scale-input            transformers_vlm   quadratic-attention 0.2
scale-batch            finetune           logits-spike        0.5
scale-kv-cache         paged_engine       no-headroom         0.3
chunk                  segmenter          large-request       0.01
chunk                  search_index       large-request       0.01
chunk                  text_to_image      activation-spike    0.1
chunk                  paged_engine       logits-spike        0.1
chunk                  transformers_text  logits-spike        0.1
inference-mode         finetune           autograd-enabled    -
inference-mode         transformers_vlm   autograd-enabled    -
release-model          transcriber        duplicate-model     -
unload-other-model     text_to_image      weights-too-large   -
unload-other-model     search_index       weights-too-large   -
release-holder         image_chat         leak                -
scale-weights          image_chat         wide-weights        0.5
scale-weights          image_chat         weights-too-large   0.25
scale-weights          transformers_vlm   weights-too-large   0.5
scale-weights          finetune           activation-spike    0.25
offload-weights        image_chat         weights-too-large   0.5
offload-weights        transformers_text  weights-too-large   0.5
offload-weights        paged_engine       no-headroom         0.3
more-gpus              image_chat         weights-too-large   4
more-gpus              transformers_vlm   weights-too-large   2
more-gpus              paged_engine       no-headroom         2
more-gpus              finetune           training-state      2
even-split             image_chat         uneven-split        -
load-on-cpu            search_index       load-peak           -
efficient-attention    image_chat         quadratic-attention -
efficient-attention    transformers_text  quadratic-attention -
last-logits            transformers_vlm   logits-spike        -
no-kv-cache            transformers_text  unused-kv-cache     -
scale-optimizer-state  finetune           training-state      0.25
scale-optimizer-state  transformers_text  training-state      0
scale-trainable        finetune           training-state      0.2
checkpoint-activations finetune           activation-spike    -
checkpoint-activations transformers_text  activation-spike    -
no-graphs              paged_engine       graph-capture       -
scale-weights          notebook           weights-too-large   0.25
offload-weights        notebook           weights-too-large   0.5
more-gpus              notebook           weights-too-large   4
scale-weights          page_reader        weights-too-large   0.25
efficient-attention    page_reader        quadratic-attention -
scale-trainable        classifier         training-state      0.2
scale-optimizer-state  classifier         training-state      0.25
checkpoint-activations classifier         activation-spike    -
release-model          embedding_server   duplicate-model     -
"""


def cases_of(family_name, kind):
    """Those with no second fault."""
    (family,) = [family for family in cases.families() if family.name == family_name]
    made = (cases.Case(seed, kind, family) for seed in range(90_000, 90_200))
    return (case for case in made if not case.second)


def report_with(kind, factor, text=""):
    fix = {"text": text, "args": [], "env": {}, "change": {"kind": kind, "factor": factor}}
    return {"findings": [{"id": "any", "fixes": [fix]}]}


class JudgeTestCase(testing.JudgeTestCase):
    def failing(self, case):
        """Its bench, its needs, and its failure."""
        bench = self.judge.bench(case)
        needs = truth.size_failure(bench)
        return bench, needs, bench.attempt(truth.without(case, [])).failure


class Experiments(JudgeTestCase):
    def test_of_a_large_fault_and_a_slight_one_only_the_first_is_a_cause(self):
        case = next(cases_of("image_chat", "wide-weights"))
        case.fault("other-process", neighbour_mib=2)
        bench = self.judge.bench(case)
        sound = bench.attempt(case.settings | {"gpu_mib": AMPLE_MIB})
        case.set(gpu_mib=sound.peak_mib + 400)
        self.assertEqual(truth.causes(bench), [(case.faults[0],)])
        case.set(gpu_mib=sound.peak_mib + 100)  # too little for the neighbour's context too
        self.assertEqual(truth.causes(bench), [tuple(case.faults)])

    def test_the_deficit_of_a_neighbour_is_what_the_gpu_lacks_for_both(self):
        case = next(cases_of("llama_cpp", "other-process"))
        bench, needs, failure = self.failing(case)
        alone = bench.attempt(case.settings | {"gpu_mib": AMPLE_MIB})
        settings = truth.without(case, [])
        lacking_mib = alone.peak_mib + settings["neighbour_mib"] + 300 - settings["gpu_mib"]
        deficit = truth.Deficit(bench, settings, needs, failure)
        self.assertEqual(deficit.mib, lacking_mib)
        self.assertFalse(bench.succeeds(truth.grown(settings, lacking_mib - 2)))
        self.assertFalse(deficit.is_under(lacking_mib * MIB))
        self.assertTrue(deficit.is_under(lacking_mib * MIB + 1))

    def test_batch_normalisation_needs_as_much_in_either_layout(self):
        case = next(cases_of("classifier", "healthy"))
        case.set(arch="resnet", amp="float16", gpu_mib=AMPLE_MIB)
        bench = self.judge.bench(case)
        first, last = (bench.attempt(case.settings | {"channels_last": on}) for on in (False, True))
        self.assertIsNone(last.failure)
        self.assertAlmostEqual(last.live_mib / first.live_mib, 1, delta=0.1)


class Edits(JudgeTestCase):
    def needs_before_and_after(self, kind, family, fault, factor):
        for case in itertools.islice(cases_of(family, fault), 8):
            bench, needs, failure = self.failing(case)
            settings = truth.without(case, []) | {"gpu_mib": AMPLE_MIB, "refused": None}
            if changes := kind in case.edits and case.edits[kind](settings, factor, failure):
                return needs.live_mib, bench.attempt(settings | changes).live_mib
        raise AssertionError("the edit applies to no case")

    def test_each_lowers_what_the_program_needs(self):
        for line in CURES.strip().splitlines():
            *names, factor = line.split()
            with self.subTest(line):
                factor = None if factor == "-" else float(factor)
                before_mib, after_mib = self.needs_before_and_after(*names, factor)
                self.assertLess(after_mib, before_mib * 0.98)

    def result(self, family, fault, *fix, **settings):
        case = next(cases_of(family, fault))
        case.set(**settings)
        bench, _, failure = self.failing(case)
        return fixes.try_first(bench, report_with(*fix), failure, truth.causes(bench))

    def test_a_fix_that_defeats_training_does_not_apply(self):
        for kind in ("inference-mode", "last-logits", "offload-weights"):
            result = self.result("finetune", "logits-spike", kind, 0.5)
            self.assertEqual(result, fixes.NOT_APPLICABLE)

    def test_a_limit_must_be_raised_far_enough(self):
        for factor, result in ((1.001, fixes.FAILED), (3, fixes.WORKED)):
            self.assertEqual(
                self.result("segmenter", "memory-limit", "raise-limit", factor), result
            )

    def test_releasing_a_bounded_cache_does_not_stop_a_leak(self):
        for text, result in (
            ("recent.py:12", fixes.NOT_APPLICABLE),
            ("history.py:9", fixes.WORKED),
        ):
            fix = "release-holder", None, f"Release what {text} makes."
            self.assertEqual(self.result("search_index", "leak", *fix, recent_results=2), result)


class Forks(JudgeTestCase):
    """A forked run must get the report that the same program gets when it is started afresh."""

    @staticmethod
    def essence(report):
        (process,), failure = report["processes"], report["failure"] or {}
        frames = [frame for frame in failure.get("stack", []) if "/program/" in frame["file"]]
        counts = (
            "allocations",
            "frees",
            "live_bytes",
            "peak_bytes",
            "tensors",
            "tensor_peak_bytes",
        )
        terms = ("phases", "cached_bytes", "untracked_bytes", "other_processes_bytes", "free_bytes")
        return {
            **{name: report[name] for name in ("outcome", "exit_status", "signal", "complete")},
            **{name: failure.get(name) for name in ("requested_bytes", "phase", "stage")},
            **{name: process[name] for name in counts},
            **{name: report["devices"][0][name] for name in terms},
            "lines": [(frame["function"], frame["line"]) for frame in frames],
            "findings": [finding["id"] for finding in report["findings"]],
            "deficit": report.get("deficit"),
        }

    def compare(self, family, kind, ending):
        case = next(cases_of(family, kind))
        (truth.size_healthy if kind == "healthy" else truth.size_failure)(self.judge.bench(case))
        case.set(ending=ending, status=1)
        reports = []
        for judge in (self.judge, judging.Judge(BUILD, self.scratch / "direct", None)):
            judge.trace(judge.bench(case))
            reports.append(self.essence(judge.report(judge.bench(case))))
        self.assertEqual(*reports)
        return reports[0]

    def test_an_uncaught_error(self):
        self.assertEqual(self.compare("image_chat", "vision-spike", "uncaught")["exit_status"], 1)

    def test_an_abort_in_training(self):
        self.assertEqual(self.compare("finetune", "training-state", "abort")["outcome"], "oom")

    def test_a_server_that_lives_on(self):
        self.assertIsNone(self.compare("search_index", "leak", "lives-on")["exit_status"])

    def test_a_neighbour_and_a_caught_error(self):
        self.assertEqual(self.compare("paged_engine", "other-process", "exit")["exit_status"], 1)

    def test_transformers(self):
        self.assertEqual(
            self.compare("transformers_vlm", "duplicate-model", "kill")["outcome"], "oom"
        )

    def test_worker_threads(self):
        self.assertEqual(self.compare("embedding_server", "leak", "uncaught")["exit_status"], 1)

    def test_a_healthy_run(self):
        self.assertEqual(self.compare("text_to_image", "healthy", "uncaught")["outcome"], "ok")
