"""Cases of the judge that are easy to get wrong. Each must get its cause, and a fix that works."""

import dataclasses

from tests.accuracy import cases, fixes, judging, testing


class Seeds(testing.JudgeTestCase):
    def check(self, seed, kind, family_name):
        (family,) = (family for family in cases.families() if family.name == family_name)
        judge = dataclasses.replace(self.judge, finds_deficits=False)
        score = judge.score_case(cases.Case(seed, kind, family))
        self.assertEqual((score.verdict, score.fix), (judging.RIGHT, fixes.WORKED), score)

    def test_weights_that_leave_no_room_for_a_small_cache_are_too_large(self):
        self.check(600038, "weights-too-large", "code_completion")

    def test_weights_and_a_small_cache_that_leave_no_room_for_any_pass_are_too_large(self):
        self.check(600179, "weights-too-large", "code_completion")

    def test_a_function_that_sets_up_a_layers_cache_is_no_layer(self):
        self.check(600079, "no-headroom", "code_completion")

    def test_a_line_after_a_pass_without_autograd_is_no_training(self):
        self.check(600148, "large-request", "weather_rollout")

    def test_a_regressions_loss_is_no_logits(self):
        self.check(600284, "activation-spike", "weather_rollout")

    def test_a_model_that_is_called_on_its_own_output_makes_one_step(self):
        self.check(600286, "activation-spike", "weather_rollout")

    def test_keys_and_values_that_are_appended_to_are_no_matrix(self):
        self.check(600396, "context-too-long", "repair_guide")

    def test_a_cache_that_has_grown_is_held_against_the_room_beside_weights_with_no_name(self):
        self.check(601433, "context-too-long", "repair_guide")

    def test_a_leak_has_not_levelled_off_because_its_passes_fail(self):
        self.check(600698, "leak", "dubbing")
