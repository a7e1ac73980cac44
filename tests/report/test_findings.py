"""The findings about work: each has a scenario that shows it, and look-alikes that must not."""

from tests.report.case import FindingsTestCase

# Weights, a profile run that measures 1000 MiB of vision activations, and a KV cache that leaves
# {spare} MiB of the 20000.
ENGINE = """
take(8000, "llm_weights")
profile(1000, "vision_activations")
take(free_mib() - {spare}, "kv_cache")
"""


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
        self.assertEqual(ids, ["weights-too-large"])

    def test_not_when_the_language_model_asks(self):
        ids = self.ids('take(8000, "llm_weights"); serve(15000, "llm_activations")')
        self.assertEqual(ids, ["prefill-spike"])

    def test_not_when_a_limit_refuses_with_memory_free(self):
        self.assertEqual(
            self.ids('torch_fails(5000, "vision_activations"); sys.exit(1)'), ["memory-limit"]
        )
        self.assertIn("No CUDA call failed", self.evidence())

    def test_not_when_another_process_holds_the_gpu(self):
        books = {"SIM_BOOKS": self.scratch() / "books"}
        self.launch("take(16000); ready()", env=books).wait_until_ready()
        self.assertEqual(
            self.ids('serve(5000, "vision_activations")', env=books), ["other-process"]
        )
        self.assertIn("Other processes held", self.evidence())

    def test_not_when_the_cache_is_fragmented(self):
        script = """
            for _ in range(9):
                tensor(take(2000), 2, "llm_activations")
            torch_fails(3000, "vision_activations")
            sys.exit(1)
        """
        self.assertEqual(self.ids(script), ["fragmentation"])
        self.assertIn("17.6 GiB was cached and unused", self.evidence())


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
        self.assertEqual(self.ids(script), ["context-too-long"])

    def test_not_when_the_cache_itself_does_not_fit(self):
        self.assertEqual(self.ids('while True: take(500, "kv_cache")'), ["context-too-long"])

    def test_not_when_a_second_model_loads(self):
        ids = self.ids(ENGINE.format(spare=100) + 'take(8000, "llm_weights")')
        self.assertEqual(ids, ["duplicate-model"])


class Others(FindingsTestCase):
    def test_a_healthy_run_has_no_fault(self):
        script = ENGINE.format(spare=1800) + 'serve(900, "vision_activations")'
        self.assertEqual(self.ids(script, status=0), ["kv-preallocation"])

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

    def test_a_small_cache_needs_no_explaining(self):
        self.assertEqual(self.ids('take(9000, "weights"); take(1000, "kv_cache")', status=0), [])


class Spikes(FindingsTestCase):
    def test_an_attention_matrix(self):
        ids = self.ids(
            'take(8000, "weights"); attention(16 * 20001**2 * 2 / MIB, "llm_activations")'
        )
        self.assertEqual(ids, ["quadratic-attention"])
        self.assertIn("20001 tokens", self.evidence())

    def test_not_a_request_in_attention_that_is_no_square(self):
        ids = self.ids('take(8000, "weights"); attention(12345, "llm_activations")')
        self.assertEqual(ids, ["prefill-spike"])

    def test_not_a_square_outside_attention(self):
        ids = self.ids('take(8000, "weights"); serve(16384, "llm_activations")')
        self.assertEqual(ids, ["prefill-spike"])

    def test_logits(self):
        ids = self.ids(ENGINE.format(spare=4000) + "compute_logits(7000)")
        self.assertEqual(ids, ["logits-spike"])

    def test_not_the_usual_few_logits(self):
        self.assertEqual(self.ids(ENGINE.format(spare=10) + "compute_logits(30)"), ["no-headroom"])

    def test_not_a_prefill_that_has_fitted_before(self):
        script = 'profile(2500, "llm_activations"); take(free_mib() - 2000, "kv_cache")\n'
        self.assertEqual(self.ids(script + 'serve(2500, "llm_activations")'), ["no-headroom"])

    def test_a_run_that_died_part_way_is_scaled_from_an_earlier_one(self):
        script = """
            def encode(size):
                blocks = [tensor_or_die(size * share, "vision_activations") for share in (1, 3)]
                for block in blocks:
                    release(*block)
            tensor_or_die(8000, "llm_weights")
            for size in (100, 12000):
                encode(size)
        """
        self.assertEqual(self.ids(script), ["vision-spike"])
        self.assertIn("whole peak is estimated", self.evidence())


class Growth(FindingsTestCase):
    LAYERS = """
        take(4000, "llm_weights")
        class DecoderLayer:
            def forward(self):
                scratch = serve(100, "llm_activations")
                kept = [serve(300, "llm_activations")]
                kept += [serve(200, "llm_activations")]
                give_back(scratch)
        for _ in range(40):
            DecoderLayer().forward()
    """

    def test_layers_that_keep_their_activations(self):
        self.assertEqual(self.ids(self.LAYERS), ["autograd-enabled"])

    def test_not_under_an_engine_that_never_trains(self):
        self.assertNotIn("autograd-enabled", self.ids(self.LAYERS, command="vllm serve m"))

    STEPS = """
        import time
        for _ in range(60):
            give_back(serve(500, "llm_activations"))
            kept = serve(20, "llm_activations")
            time.sleep(0.002)
    """

    def test_memory_that_still_rises_in_a_healthy_run_is_only_noted(self):
        self.assertEqual(self.ids(self.STEPS, status=0), [])
        self.assertRegex(str(self.report["notes"]), r"attempt \(toy.py:\d+\) holds rose to 1.2 GiB")

    def test_a_bounded_cache_that_has_filled_gets_no_word(self):
        script = """
            import random
            random.seed(1)
            cache = []
            for _ in range(600):
                cache.append(tensor_or_die(random.randint(50, 90), "vision_activations"))
                if len(cache) > 32:
                    release(*cache.pop(0))
        """
        self.assertEqual(self.ids(script, status=0), [])
        self.assertNotIn("rose", str(self.report["notes"]))

    def test_not_steps_that_release_what_they_take(self):
        self.assertEqual(self.ids(self.STEPS + "        give_back(kept)", status=0), [])

    def test_not_a_cache_too_small_for_the_request(self):
        script = "for _ in range(9):\n    tensor(take(200), 2)\ntorch_fails(19000); sys.exit(1)"
        self.assertNotIn("fragmentation", self.ids(script))

    def test_fragmentation_names_its_pins_and_keeps_the_users_options(self):
        script = "for _ in range(9):\n    tensor(take(2000), 2)\ntorch_fails(3000); sys.exit(1)"
        self.ids(script, env={"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:9"})
        self.assertIn("pinned by 18 MiB from tensor", self.evidence())
        self.assertEqual(
            self.fix()["env"],
            {"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:9,expandable_segments:True"},
        )

    def test_an_allocator_setting_that_did_not_apply(self):
        script = "for _ in range(9):\n    tensor(take(2000), 2)\ntorch_fails(3000); sys.exit(1)"
        self.ids(script, env={"PYTORCH_ALLOC_CONF": "expandable_segments:True"})
        self.assertEqual(self.setting("PYTORCH_ALLOC_CONF")["source"], "requested")
        observed = self.setting("expandable_segments")
        self.assertEqual((observed["value"], observed["source"]), ("False", "observed"))
        self.assertIn("did not apply", self.fix()["text"])

    def test_no_expandable_segments_where_the_engine_forbids_them(self):
        script = """
            take(12000, "kv_cache")
            for _ in range(9):
                tensor(take(800), 2)
            torch_fails(900); sys.exit(1)
        """
        self.ids(script, command="vllm serve m")
        self.assertIn("PYTORCH_CUDA_ALLOC_CONF", self.fix()["env"])
        for command, flag in (
            (
                'vllm serve m --kv-transfer-config {"kv_connector":"NixlConnector"}',
                "--gpu-memory-utilization",
            ),
            ("python -m sglang.launch_server --enable-memory-saver", "--mem-fraction-static"),
        ):
            with self.subTest(command):
                self.assertEqual(self.ids(script, command=command)[0], "fragmentation")
                self.assertNotIn("expandable_segments:True", str(self.report["findings"]))
                self.assertEqual(self.fix()["args"][0], flag)
