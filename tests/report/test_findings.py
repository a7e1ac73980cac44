"""Each finding has a scenario that shows it, and look-alikes that must not."""

from tests.report.case import ReportTestCase

# Weights, a profile run that measures 1000 MiB of vision activations, and a KV cache that leaves
# {spare} MiB of the 20000.
ENGINE = """
take(8000, "llm_weights")
profile(1000, "vision_activations")
take(free_mib() - {spare}, "kv_cache")
"""


class FindingsTestCase(ReportTestCase):
    def ids(self, script, **options):
        self.report = self.play(script, **options).report()
        return [finding["id"] for finding in self.report["findings"]]

    def evidence(self):
        return " ".join(self.report["findings"][0]["evidence"])


class VisionSpike(FindingsTestCase):
    def test_far_above_the_profile_run(self):
        script = ENGINE.format(spare=1800) + 'serve(1700, "vision_activations")\n'
        ids = self.ids(script + 'serve(300, "vision_activations")')
        self.assertEqual(ids, ["vision-spike", "no-headroom"])
        self.assertIn("2.0 times its peak at start-up, 1000 MiB", self.evidence())

    def test_a_request_larger_than_the_gpu(self):
        ids = self.ids(ENGINE.format(spare=1800) + 'serve(56000, "vision_activations")')
        self.assertEqual(ids, ["vision-spike"])
        self.assertIn("2.8 times the whole GPU, so freeing memory cannot help", self.evidence())

    def test_too_large_already_in_the_profile_run(self):
        ids = self.ids('take(15000, "llm_weights"); profile(6000, "vision_activations")')
        self.assertEqual(ids, ["vision-spike"])
        self.assertEqual(self.report["failure"]["stage"], "profile")

    def test_most_of_what_large_weights_leave(self):
        ids = self.ids('take(free_mib() - 1000, "weights"); serve(1200, "vision_activations")')
        self.assertEqual(ids, ["vision-spike"])

    def test_an_innocent_request_fails_beside_the_spike(self):
        script = ENGINE.format(spare=4000) + 'serve(3900, "vision_activations")\n'
        self.assertEqual(self.ids(script + 'serve(200, "llm_activations")'), ["vision-spike"])

    def test_not_when_as_much_has_fitted_before(self):
        script = """
            take(8000, "llm_weights")
            give_back(serve(2500, "vision_activations"))
            take(free_mib() - 2000, "kv_cache")
            serve(2500, "vision_activations")
        """
        self.assertEqual(self.ids(script), ["no-headroom"])

    def test_not_when_its_memory_piles_up(self):
        script = """
            take(8000, "llm_weights")
            while True:
                work = serve(500, "vision_activations")
                serve(100, "vision_activations")
                give_back(work)
        """
        self.assertEqual(self.ids(script), ["leak"])

    def test_not_when_the_model_was_loaded_twice(self):
        script = """
            for _ in range(2):
                take(9000, "llm_weights")
                give_back(serve(100, "llm_activations"))
            serve(2500, "vision_activations")
        """
        self.assertEqual(self.ids(script), ["duplicate-model"])

    def test_not_when_the_weights_left_nothing(self):
        ids = self.ids('take(free_mib() - 20, "weights"); serve(44, "vision_activations")')
        self.assertEqual(ids, ["undetermined"])

    def test_not_when_the_language_model_asks(self):
        ids = self.ids('take(8000, "llm_weights"); serve(15000, "llm_activations")')
        self.assertEqual(ids, ["undetermined"])

    def test_not_when_a_limit_refuses_with_memory_free(self):
        self.assertEqual(
            self.ids('torch_fails(5000, "vision_activations"); sys.exit(1)'), ["undetermined"]
        )
        self.assertIn("suggests a limit", self.evidence())

    def test_not_when_another_process_holds_the_gpu(self):
        books = {"SIM_BOOKS": self.scratch() / "books"}
        self.launch("take(16000); ready()", env=books).wait_until_ready()
        self.assertEqual(self.ids('serve(5000, "vision_activations")', env=books), ["undetermined"])
        self.assertIn("another process", self.evidence())

    def test_not_when_the_cache_is_fragmented(self):
        script = """
            for _ in range(9):
                tensor(take(2000), 2, "llm_activations")
            torch_fails(3000, "vision_activations")
            sys.exit(1)
        """
        self.assertEqual(self.ids(script), ["undetermined"])
        self.assertIn("17.6 GiB that nothing was using", self.evidence())


class NoHeadroom(FindingsTestCase):
    def test_an_ordinary_image_is_innocent(self):
        ids = self.ids(ENGINE.format(spare=22) + 'serve(44, "vision_activations")')
        self.assertEqual(ids, ["no-headroom"])
        self.assertRegex(self.report["findings"][0]["fixes"][0]["text"], "Shrink the KV cache")

    def test_with_no_profile_run(self):
        script = 'take(free_mib() - 100, "kv_cache"); take(200, "vision_activations")'
        self.assertEqual(self.ids(script), ["no-headroom"])

    def test_not_when_the_cache_left_plenty(self):
        script = ENGINE.format(spare=6000) + 'while True: serve(100, "llm_activations")'
        self.assertEqual(self.ids(script), ["undetermined"])

    def test_not_when_a_leak_has_filled_the_headroom(self):
        script = (
            'while True: give_back(serve(200, "llm_activations")); serve(20, "llm_activations")'
        )
        self.assertEqual(self.ids(ENGINE.format(spare=2000) + script), ["leak"])

    def test_not_when_the_cache_grew_while_serving(self):
        script = 'serve(free_mib() - 100, "kv_cache"); serve(200, "llm_activations")'
        self.assertEqual(self.ids(script), ["undetermined"])

    def test_not_when_the_cache_itself_does_not_fit(self):
        self.assertEqual(self.ids('while True: take(500, "kv_cache")'), ["undetermined"])

    def test_not_when_a_second_model_loads(self):
        ids = self.ids(ENGINE.format(spare=100) + 'take(200, "llm_weights")')
        self.assertEqual(ids, ["undetermined"])


class Others(FindingsTestCase):
    def test_a_healthy_run_has_none(self):
        script = ENGINE.format(spare=1800) + 'serve(900, "vision_activations")'
        self.assertEqual(self.ids(script, status=0), [])

    def test_a_retry_is_recovered(self):
        self.assertEqual(self.ids("attempt(30000); take(15000)", status=0), ["recovered"])
        self.assertEqual((self.report["outcome"], self.report["failure"]), ("ok", None))

    def test_recovered_never_leads_a_later_failure(self):
        ids = self.ids('attempt(30000); take(15000); take(9000, "workspace")')
        self.assertEqual(ids, ["undetermined", "recovered"])
        self.assertEqual(self.report["failure"]["phase"], "workspace")

    def test_a_small_allocation_on_the_way_out_is_no_recovery(self):
        self.assertEqual(self.ids("attempt(30000); take(1); sys.exit(1)"), ["undetermined"])

    def test_a_server_that_lives_on_is_explained_while_it_runs(self):
        script = """
            segment = take(4000)
            torch_fails(30000, "vision_activations")
            tensor(segment, 1000, "llm_activations")
            ready()
        """
        run = self.launch(script).wait_until_ready()
        self.assertEqual(run.report()["outcome"], "oom")
        self.assertEqual(run.report()["findings"][0]["id"], "vision-spike")
        self.assertEqual(run.finish().report()["outcome"], "ok")

    def test_pinned_host_memory_is_not_the_gpus_fault(self):
        script = ENGINE.format(spare=22) + "take(1 << 27, None, cuda.cuMemHostAlloc)"
        self.assertEqual(self.ids(script), ["pinned-host"])
