"""What the report must say of each fixed program. The answers are model-labelled.

Traces and reports stay in build/accuracy/known.
"""

import re

from tests.accuracy import fixes, judging, testing, truth
from tests.accuracy.experiments import AMPLE_MIB
from tests.accuracy.known import rows
from tests.support import BUILD, GIB, MIB


class Answers(testing.JudgeTestCase):
    out = BUILD / "accuracy" / "known"

    def setUp(self):
        name = self.id().rpartition(".test_")[2].partition("__")[0]
        self.case = rows.ROWS[name].case(name)
        self.bench = self.judge.bench(self.case)
        self.failure = self.judge.trace(self.bench).failure
        self.report = self.judge.report(self.bench)
        self.text = " ".join((self.bench.folder / "report.txt").read_text().split())
        self.ids = [finding["id"] for finding in self.report["findings"]]

    def lead(self, *names):
        """Returns what the lead says, which must be one of `names`."""
        self.assertIn(next(iter(self.ids), None), names, self.text)
        finding = self.report["findings"][0]
        return " ".join([finding["summary"], *finding["evidence"]])

    def assert_first_fix_works(self, kind):
        fix = fixes.first_fix(self.report) or {}
        self.assertEqual((fix.get("change") or {}).get("kind"), kind, self.text)
        self.assertEqual(fixes.try_first(self.bench, self.report, self.failure, []), fixes.WORKED)

    def true_deficit(self):
        settings = truth.without(self.case, [])
        needs = self.bench.attempt(settings | {"gpu_mib": AMPLE_MIB})
        return truth.Deficit(self.bench, settings, needs, self.failure)

    def assert_deficit_is_near(self):
        likely_mib = self.report["deficit"]["likely_bytes"] / MIB
        self.assertAlmostEqual(likely_mib / self.true_deficit().mib, 1, delta=0.2)

    def assert_peak_is_near(self):
        deficit, said = self.true_deficit(), self.report["deficit"]
        self.assertFalse(deficit.is_under(said["least_bytes"]))
        true_peak_mib = self.case.settings["gpu_mib"] + deficit.mib
        said_peak_mib = self.case.settings["gpu_mib"] + said["likely_bytes"] / MIB
        self.assertAlmostEqual(said_peak_mib / true_peak_mib, 1, delta=0.2)

    def assert_no_fault(self):
        self.assertLessEqual(set(self.ids), set(judging.NO_FAULT), self.text)
        self.assertNotIn(self.report["outcome"], ("oom", "refused"))
        self.assertNotRegex(self.text, "never released|fills in")

    def test_cell_run_twice__is_a_duplicate_and_not_too_wide(self):
        self.lead("duplicate-model")
        self.assertNotIn("wide-weights", self.ids)

    def test_two_models__are_too_large_together_and_both_named(self):
        said = self.lead("weights-too-large").lower()
        self.assertIn("internvl", said)
        self.assertIn("qwen3", said)
        self.assertNotIn("wide-weights", self.ids)

    def test_optimiser__state_is_no_leak(self):
        self.lead("training-state")
        self.assertNotIn("leak", self.ids)
        phases = self.report["devices"][0]["phases"]
        self.assertGreater(min(phases["gradients"], phases["optimizer_state"]), GIB)

    def test_loss_upcast__is_chunked_and_its_peak_is_near_the_true_one(self):
        self.lead("logits-spike")
        self.assertNotIn("logits_to_keep", " ".join(fix["text"] for fix in self.offered()))
        self.assert_first_fix_works("chunk")
        self.assert_peak_is_near()

    def offered(self):
        return [fix for finding in self.report["findings"] for fix in finding["fixes"]]

    def test_unused_cache__is_turned_off(self):
        self.assertNotEqual(self.ids[:1], ["fragmentation"])
        self.assert_first_fix_works("no-kv-cache")
        self.assertIn("use_cache=False", fixes.first_fix(self.report)["text"])

    def test_mask_upscale__is_one_large_request_at_a_named_line(self):
        said = self.lead("large-request")
        self.assertAlmostEqual(
            self.report["failure"]["requested_bytes"], 157 * 72e6 * 4, delta=2 * MIB
        )
        source = (rows.HERE / "own_models.py").read_text()
        line = source[: source.index("F.interpolate(some")].count("\n") + 1
        self.assertIn(f"app.py:{line}", said)

    def test_vae_decode__is_a_spike_in_the_autoencoder(self):
        said = self.lead("activation-spike")
        self.assertRegex(said, "AutoencoderKL|VAE")
        self.assertNotIn("language model's activations", said)
        self.assertEqual(self.report["devices"][0]["phases"]["vision_weights"], 0)

    def test_many_tiles__are_a_batch_and_get_a_count_that_fits(self):
        self.lead("vision-spike", "quadratic-attention")
        self.assertEqual(self.report["failure"]["input"]["items"], 400)
        self.assert_first_fix_works("scale-batch")

    def test_tiles_with_autograd__fit_without_it(self):
        self.lead("autograd-enabled")

    def test_unseen_neighbour__leads_since_the_model_fits_alone(self):
        self.lead("other-process")

    def test_leak_then_image__gives_the_image_first_and_each_its_bytes(self):
        self.assertEqual(self.ids[:2], ["vision-spike", "leak"], self.text)
        image, leak = (finding["excess_bytes"] for finding in self.report["findings"][:2])
        kept_bytes = 10 * 25 * 8 * 577 * 1024 * 2  # requests, layers, tiles, patches, width, size
        self.assertAlmostEqual(leak / kept_bytes, 1, delta=0.15)
        self.assertGreater(image, leak)

    def test_leak_in_headroom__leads_and_not_the_cache(self):
        self.lead("leak")

    def test_leak_by_cat__is_a_leak(self):
        self.lead("leak")

    def test_bare_layers__are_no_duplicate(self):
        self.lead("weights-too-large", "wide-weights")
        self.assertNotIn("duplicate-model", self.ids)

    def test_resampler__is_part_of_the_vision_encoder(self):
        self.lead("vision-spike")
        self.assertNotIn("logits-spike", self.ids)

    def test_mlp_like_logits__is_the_prefill(self):
        self.lead("prefill-spike")
        self.assertNotIn("logits-spike", self.ids)

    def test_stranded_cache__is_fragmentation(self):
        self.lead("fragmentation")

    def test_unfilled_model__is_counted_before_its_checkpoint_is_opened(self):
        self.assertIn("At 32 bits they take 23.2 GiB", self.lead("wide-weights"))

    def test_third_model__still_has_its_checkpoint_seen(self):
        self.lead("weights-too-large")
        self.assert_deficit_is_near()

    def test_two_towers__are_both_trained_through_their_loss_module(self):
        self.lead("prefill-spike", "activation-spike")
        self.assertEqual(set(self.ids) & {"autograd-enabled", "duplicate-model"}, set())

    def test_triplets__are_three_calls_in_one_step(self):
        self.assertIn("far more", self.lead("prefill-spike"))
        self.assert_deficit_is_near()

    def test_two_views__from_one_line_are_one_step(self):
        self.lead("prefill-spike")
        self.assert_peak_is_near()
        self.assert_first_fix_works("scale-batch")

    def test_reference_model__records_in_vain_and_is_no_duplicate(self):
        self.lead("autograd-enabled")
        self.assertNotIn("duplicate-model", self.ids)

    def test_autocast__copies_the_weights_and_builds_no_graph(self):
        self.assertIn("autocast", self.lead("wide-weights"))
        self.assertNotIn("autograd-enabled", self.ids)
        self.assert_first_fix_works("scale-weights")

    def test_kept_matrices__are_no_cache_and_flash_attention_would_lose_them(self):
        self.assertIn("Each layer's matrix is kept", self.lead("quadratic-attention"))
        self.assertIn("output_attentions", fixes.first_fix(self.report)["text"])
        self.assertNotIn("flash", self.text)

    def test_kept_error__holds_the_tensors_of_the_pass_that_failed(self):
        self.assertIn("earlier pass had failed", self.lead("leak"))
        self.assertIn("`except`", fixes.first_fix(self.report)["text"])

    def test_samples__keep_their_graphs_and_the_step_that_follows_still_trains(self):
        self.lead("leak")
        self.assertNotIn("autograd-enabled", self.ids)

    def test_inline_cache__is_told_by_what_it_replaces(self):
        self.assertIn("grew", self.lead("context-too-long"))
        self.assertNotIn("unused-kv-cache", self.ids)

    def test_inline_matrix__is_told_by_its_growth(self):
        self.lead("quadratic-attention")
        two_matrices_bytes = 2 * 16 * 16000**2 * 2  # heads, rows and columns, size
        self.assertGreater(self.report["deficit"]["likely_bytes"], two_matrices_bytes - 6000 * MIB)

    def test_mask_decoder__is_neither_tower_and_the_image_has_not_grown(self):
        self.lead("activation-spike")
        self.assertNotIn("Scale such images", self.text)

    def test_teacher__is_told_by_its_eval_mode_and_the_students_graph_stays(self):
        self.assertNotIn("earlier passes", self.lead("autograd-enabled"))
        self.assertIn("torch.no_grad()", fixes.first_fix(self.report)["text"])

    def test_reference_cache__is_unused_in_training(self):
        self.lead("unused-kv-cache")
        self.assert_first_fix_works("no-kv-cache")

    def test_unfrozen_base__gets_state_only_for_what_the_optimiser_has(self):
        self.assertIn("the optimiser has only 96 MiB", self.lead("training-state"))
        self.assertIn("requires_grad_(False)", fixes.first_fix(self.report)["text"])
        self.assert_deficit_is_near()

    def test_second_stage__lacks_the_state_of_what_was_unfrozen(self):
        self.lead("training-state")
        self.assert_deficit_is_near()

    def test_resumed__keeps_its_checkpoint_on_the_gpu(self):
        self.lead("duplicate-model")
        self.assertEqual(fixes.first_fix(self.report)["change"]["kind"], "load-on-cpu")

    def test_predictions__pile_up_and_the_optimiser_is_innocent(self):
        self.lead("leak")
        self.assertIn("eval_accumulation_steps", fixes.first_fix(self.report)["text"])

    def test_longer_batch__is_held_against_an_earlier_backward_pass(self):
        self.assertIn("No earlier pass needed more than", self.lead("logits-spike"))
        self.assertEqual(fixes.first_fix(self.report)["checked"], "replayed")

    def test_two_of_one_class__are_no_duplicate(self):
        self.lead("weights-too-large")
        self.assertNotIn("duplicate-model", self.ids)

    def test_widened__by_float_is_wide(self):
        self.lead("wide-weights")

    def test_conversation__grows_its_cache_and_no_input_is_large(self):
        self.assertIn("grew", self.lead("context-too-long"))

    def test_static_cache__is_forecast_for_every_layer(self):
        self.assertNotIn("grew", self.lead("context-too-long"))
        self.assert_deficit_is_near()

    def test_hidden_states__pile_up_in_the_layers_to_come(self):
        self.assertIn("keeps a tensor from each layer", self.lead("prefill-spike"))
        self.assert_first_fix_works("scale-batch")

    def test_eval_mode__is_how_a_pretrained_model_starts_and_it_still_trains(self):
        self.lead("prefill-spike")
        self.assertNotIn("autograd-enabled", self.ids)

    def test_threads__that_overlap_are_named(self):
        self.assertIn("passes ran at once", self.lead("prefill-spike"))
        self.assertNotIn("leak", self.ids)

    def test_last_result__is_deleted_first(self):
        self.lead("activation-spike")
        self.assert_first_fix_works("release-holder")

    def test_halved_batch__and_sigterm_are_no_fault(self):
        self.assert_no_fault()

    def test_bounded_cache__is_no_fault(self):
        self.assert_no_fault()

    def test_same_step_again__fails_for_what_the_first_left_stranded(self):
        self.lead("fragmentation")

    def test_sound_training__says_what_its_steps_leave(self):
        self.assert_no_fault()
        self.assertRegex(
            self.text, r"had 3\.\d GiB to spare between passes, and \d+ MiB in the largest"
        )

    def test_filling_cache__is_only_said_to_rise(self):
        self.assert_no_fault()
        rising = re.compile("ris(es|en|ing)|rose|grow|grew|climb")
        self.assertTrue(any(map(rising.search, self.report["notes"])), self.text)

    def test_own_kv_cache__is_no_fault(self):
        self.assert_no_fault()
