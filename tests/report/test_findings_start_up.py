"""The findings about loading, sizing and sharing a GPU, each with look-alikes."""

import json
import signal

from tests.report.case import FindingsTestCase
from tests.support import MIB, json_report

LOAD = 'for _ in range(100): take(500, "llm_weights")'
# 128 KiB of KV cache a token.
LLAMA = {
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "intermediate_size": 14336,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
    "torch_dtype": "bfloat16",
}


class Weights(FindingsTestCase):
    def test_too_large_with_what_was_still_to_come(self):
        ids = self.ids(LOAD, command=f"vllm serve {self.model(50000)}")
        self.assertEqual(ids, ["weights-too-large"])
        self.assertRegex(self.evidence(), r"48.8 GiB: 29.8 GiB was still to come.* at least 3 GPUs")

    def test_too_large_though_it_was_a_table_between_them_that_did_not_fit(self):
        script = """
            def load_weights():
                for _ in range(39):
                    take(500, "llm_weights")
                make_workspace()

            def make_workspace():
                take(500)

            load_weights()
        """
        rules = self.scratch() / "table.rules"
        rules.write_text("phase workspace function=make_workspace")
        ids = self.ids(script, f"vllm serve {self.model(50000)}", {"VLMTRACE_RULES": rules})
        self.assertEqual(ids, ["weights-too-large"])
        self.assertIn("29.8 GiB was still to come", self.evidence())

    def test_the_size_can_be_given_to_the_report(self):
        self.ids(LOAD)
        self.assertIn("--model PATH", self.evidence())
        self.report = json_report(self.traced.folder, "--model", self.model(50000))
        self.assertIn("at least 3 GPUs", self.evidence())
        self.assert_refused(["report", self.traced.folder, "--model", "/"], 1, "config.json")

    def test_a_hub_id_resolves_through_the_cache(self):
        home = self.scratch()
        repository = home / "hub" / "models--org--name"
        (repository / "refs").mkdir(parents=True)
        (repository / "snapshots").mkdir()
        (repository / "refs" / "main").write_text("abc")
        (repository / "snapshots" / "abc").symlink_to(self.model(**LLAMA, note="private"))
        self.ids(LOAD, command="vllm serve org/name", env={"HF_HOME": home})
        self.assertEqual(self.report["model"]["size_is_estimate"], True)
        self.assertAlmostEqual(self.report["model"]["weight_bytes"] / 2 / 8.03e9, 1, places=2)

    def test_idle_gpus_that_would_do(self):
        command = f"vllm serve {self.model(50000)}"
        ids = self.ids(LOAD, command=command, gpus=",".join([self.gpus] * 8))
        self.assertEqual(ids, ["weights-too-large", "idle-gpus"])
        self.assertEqual(self.fix()["args"], ["--tensor-parallel-size", "4"])

    def test_idle_gpus_that_would_not(self):
        self.ids(LOAD, command=f"vllm serve {self.model(700000)}", gpus="20000MiB,20000MiB")
        self.assertNotIn("--tensor-parallel-size", json.dumps(self.report["findings"]))
        self.assertIn("No flag can make it fit", self.evidence())

    def test_not_idle_gpus_when_one_buffer_is_too_large(self):
        ids = self.ids('serve(30000, "vision_activations")', gpus="20000MiB,20000MiB")
        self.assertEqual(ids, ["vision-spike"])

    def test_twice_the_checkpoint(self):
        ids = self.ids(LOAD, command=f"vllm serve {self.model(12000, torch_dtype='float16')}")
        self.assertEqual((ids, self.fix()["args"]), (["wide-weights"], ["--dtype", "bfloat16"]))

    def test_wide_does_not_lead_when_it_would_not_fit_at_16_bits(self):
        command = f"vllm serve {self.model(30000)} --dtype float32"
        self.assertEqual(self.ids(LOAD, command=command), ["weights-too-large", "wide-weights"])
        self.assertRegex(self.evidence(), r"surplus width 29.3 GiB, not enough")
        self.assertEqual(self.report["findings"][1]["fixes"], [])

    def test_layers_that_make_their_own_cache_are_one_model(self):
        script = """
            class DecoderLayer:
                def __init__(self):
                    for mib in (96, 32, 192, 100):
                        take(mib, "llm_weights")
                    take(2, "kv_cache")
            for _ in range(60):
                DecoderLayer()
        """
        self.assertEqual(self.ids(script), ["weights-too-large"])

    def test_a_draft_model_or_adapters_after_the_model(self):
        for phase, name in (("draft_model", "the draft model"), ("adapters", "its adapters")):
            script = f"""
                def load_model():
                    for _ in range(36):
                        take(500, "llm_weights")
                    for _ in range(2):
                        take(1000, "{phase}")
                load_model()
            """
            with self.subTest(phase):
                ids = self.ids(script, command=f"vllm serve {self.model(**LLAMA)}")
                self.assertEqual(ids, ["weights-too-large"])
                self.assertIn(name, self.report["findings"][0]["summary"])
                self.assertIn("They take 17.6 GiB, and that load had reached 2.0", self.evidence())

    QUANTISE = """
        def process_weights_after_loading():
            take(8000, "llm_weights")
        take(16000, "llm_weights")
        process_weights_after_loading()
    """

    def test_a_peak_while_quantising(self):
        self.assertEqual(self.ids(self.QUANTISE), ["load-peak"])

    def test_not_a_peak_when_the_result_would_not_fit(self):
        command = f"vllm serve {self.model(60000)} --quantization fp8"
        self.assertEqual(self.ids(self.QUANTISE, command=command), ["weights-too-large"])

    def test_not_a_duplicate_when_the_first_was_released(self):
        script = """
            first = take(9000, "llm_weights")
            give_back(serve(100, "llm_activations"))
            give_back(first)
            take(9000, "llm_weights")
            serve(15000, "llm_activations")
        """
        self.assertEqual(self.ids(script), ["prefill-spike"])

    def test_the_vision_model_comes_last(self):
        script = 'take(12000, "llm_weights"); take(free_mib() - 900, "kv_cache")\n'
        ids = self.ids(script + 'take(1300, "vision_weights")', command="llama-server -m m")
        self.assertEqual(ids, ["vision-unbudgeted"])
        self.assertIn("--no-mmproj-offload", json.dumps(self.report["findings"]))

    def test_not_when_the_vision_model_came_first(self):
        script = 'take(1300, "vision_weights"); take(free_mib() - 100, "kv_cache")\n'
        self.assertEqual(self.ids(script + 'serve(200, "vision_activations")'), ["no-headroom"])


class Cache(FindingsTestCase):
    PROFILE = 'take(15000, "llm_weights"); profile({}, "llm_activations"); free_mib(); sys.exit(1)'

    def test_a_refusal_raises_the_fraction(self):
        command = "vllm serve m --gpu-memory-utilization 0.8"
        self.assertEqual(self.ids(self.PROFILE.format(1500), command), ["kv-budget-refused"])
        self.assertEqual((self.report["outcome"], self.report["failure"]), ("refused", None))
        self.assertEqual(self.fix()["args"], ["--gpu-memory-utilization", "0.90"])

    def test_a_refusal_of_the_context_gives_one_that_fits(self):
        command = f"vllm serve {self.model(**LLAMA)} --gpu-memory-utilization 0.9"
        self.assertEqual(self.ids(self.PROFILE.format(1000), command), ["kv-budget-refused"])
        flag, tokens = self.fix()["args"]
        self.assertEqual(flag, "--max-model-len")
        self.assertIn(int(tokens), range(13000, 16001))  # 2000 MiB are left

    def test_not_a_refusal_when_there_was_room(self):
        script = (
            'take(5000, "llm_weights"); profile(1000, "llm_activations"); free_mib(); sys.exit(1)'
        )
        self.assertEqual((self.ids(script, "vllm serve m"), self.report["outcome"]), ([], "failed"))

    def test_a_context_that_does_not_fit(self):
        script = 'take(8000, "llm_weights"); take(16384, "kv_cache")'
        self.assertEqual(self.ids(script, "llama-server -c 131072"), ["context-too-long"])
        self.assertEqual(self.fix()["args"][0], "--ctx-size")
        self.assertIn(int(self.fix()["args"][1]) // 8, range(9000, 11000))  # MiB of the 11500

    def test_not_a_context_when_the_weights_left_nothing(self):
        script = 'take(free_mib() - 50, "llm_weights"); take(200, "kv_cache")'
        self.assertEqual(self.ids(script), ["weights-too-large"])

    TIGHT = """
        take(8000, "llm_weights")
        profile(1000, "llm_activations")
        take(10400, "kv_cache")
    """

    def test_graphs(self):
        command = "vllm serve m --gpu-memory-utilization 0.97"
        ids = self.ids(self.TIGHT + "    while True: capture(64)", command)
        self.assertEqual(ids, ["graph-capture", "no-headroom"])

    def test_a_cache_of_a_fixed_size_that_does_not_fit_is_cut_by_what_it_lacks(self):
        script = 'take(4000, "llm_weights"); take(16000, "kv_cache")'
        ids = self.ids(script, f"vllm serve m --kv-cache-memory-bytes {16000 * MIB}")
        self.assertEqual(ids, ["no-headroom"])
        self.assertIn("by at least 300 MiB", self.evidence())  # the context
        three_digits = (15700 - 20000 // 16) * MIB // 10**8 * 10**8
        self.assertEqual(self.fix()["args"], ["--kv-cache-memory-bytes", str(three_digits)])

    def test_not_graphs_that_were_captured_in_good_order(self):
        script = self.TIGHT + '    capture(600); serve(900, "llm_activations")'
        self.assertEqual(self.ids(script), ["no-headroom"])

    def test_communication(self):
        ids = self.ids(self.TIGHT + '    while True: capture(64, "communication")')
        self.assertEqual(ids[0], "communication-buffers")
        self.assertEqual(self.fix()["env"], {"NCCL_CUMEM_ENABLE": "0"})

    def test_not_a_little_communication(self):
        script = self.TIGHT + '    serve(1200, "llm_activations"); take(200, "communication")'
        self.assertEqual(self.ids(script), ["no-headroom"])

    FAILS = TIGHT + '    serve(1400, "llm_activations")'

    def test_a_fraction_from_a_config_file(self):
        path = self.scratch() / "serve.yaml"
        path.write_text("api-key: 1234567\r\ngpu_memory_utilization: 0.97  # more\r\n")
        self.ids(self.FAILS, f"vllm serve m --config {path}")
        row = self.setting("--gpu-memory-utilization")
        self.assertEqual((row["value"], row["source"]), ("0.97", "requested"))
        self.assertIn("--config", row["where"])
        self.assertEqual(self.fix()["args"][0], "--gpu-memory-utilization")

    def test_a_fraction_set_in_python_is_inferred_and_fixed_in_python(self):
        source = f"textwrap.dedent({self.FAILS!r})"
        script = (
            f"import textwrap; exec(compile({source}, '/vllm/v1/worker/gpu_worker.py', 'exec'))"
        )
        self.ids(script)
        row = self.setting("--gpu-memory-utilization")
        self.assertEqual((row["value"], row["source"]), ("0.97", "inferred"))
        self.assertRegex(self.fix()["text"], r"In Python, gpu_memory_utilization=0.9\d")
        self.assertEqual(self.fix()["args"], [])


class Sharing(FindingsTestCase):
    TWO = "20000MiB,20000MiB"

    def test_not_a_small_neighbour(self):
        ids = self.ids('serve(19500, "vision_activations")', env=self.neighbour(300))
        self.assertEqual(ids, ["vision-spike"])

    def test_a_neighbour_without_nvml(self):
        env = {**self.neighbour(12000), "VLMTRACE_NVML": 0}
        self.assertEqual(self.ids(LOAD, env=env), ["other-process"])

    def test_a_neighbour_that_leaves_no_room_for_a_context(self):
        env = self.neighbour("free_mib() - 100")
        self.assertEqual(self.ids("take(1)", env=env), ["other-process"])

    def test_a_neighbour_that_makes_the_engine_refuse(self):
        ids = self.ids("free_mib(); sys.exit(1)", "vllm serve m", env=self.neighbour(8000))
        self.assertEqual((ids, self.report["outcome"]), (["other-process"], "refused"))
        self.assertEqual(self.fix()["args"][0], "--gpu-memory-utilization")

    def test_memory_that_no_hook_saw(self):
        script = """
            take(8000, "llm_weights")
            other = stranger("take(9000)")
            serve(3000, "llm_activations")
        """
        self.assertEqual(self.ids(script, env={"VLMTRACE_NVML": 0}), ["untracked-growth"])
        self.assertEqual(self.ids(script), ["other-process"])

    def test_an_uneven_split(self):
        script = """
            use(1); take(8000, "llm_weights")
            use(0); take(8000, "llm_weights"); take(9000, "vision_weights")
            serve(3000, "vision_activations")
        """
        self.assertEqual(self.ids(script, gpus=self.TWO)[0], "uneven-split")

    def test_not_an_even_split(self):
        script = 'for gpu in (1, 0): use(gpu); take(17000, "llm_weights")\n'
        script += 'serve(3000, "vision_activations")'
        self.assertEqual(self.ids(script, gpus=self.TWO), ["vision-spike"])

    RANKS = """
        os.environ["TOY_GPU"] = "1"
        take(4000, "llm_weights")
        other = worker('take(4000, "llm_weights"); {}')
        take(100, "llm_activations")
    """

    def test_two_workers_load_onto_one_gpu(self):
        script = """other = worker('take(12000, "llm_weights")'); take(12000, "llm_weights")"""
        self.assertEqual(self.ids(script)[0], "duplicate-model")
        self.assertIn("already holds 11.7 GiB", self.evidence())

    def test_not_a_worker_with_the_vision_model(self):
        script = """other = worker('take(12000, "vision_weights")'); take(12000, "llm_weights")"""
        self.assertNotIn("duplicate-model", self.ids(script))

    def test_a_rank_on_anothers_gpu(self):
        ids = self.ids(self.RANKS.format("use(0)"), gpus=self.TWO, status=0)
        self.assertEqual(ids, ["stray-context"])

    def test_not_ranks_that_keep_to_their_own(self):
        self.assertEqual(self.ids(self.RANKS.format("pass"), gpus=self.TWO, status=0), [])


class Host(FindingsTestCase):
    def killed_in_a_group(self, used_mib):
        script = "import time; take(1000); time.sleep(1.2); os.kill(os.getpid(), 9)"
        return self.ids(script, status=-signal.SIGKILL, wrapper=self.in_group(1000, used_mib))

    def test_killed_at_the_groups_limit(self):
        self.assertEqual(self.killed_in_a_group(990), ["host-oom"])
        self.assertEqual(self.report["hosts"][0]["cgroup_limit_bytes"], 1000 * MIB)

    def test_killed_as_the_group_grows_though_what_is_resident_does_not(self):
        script = """
            import pathlib, time
            take(1000)
            for mib in range(500, 890, 30):
                pathlib.Path("/sys/fs/cgroup/next").write_text(str(mib * MIB))
                os.replace("/sys/fs/cgroup/next", "/sys/fs/cgroup/memory.current")
                time.sleep(0.1)
            os.kill(os.getpid(), 9)
        """
        ids = self.ids(script, status=-signal.SIGKILL, wrapper=self.in_group(1000, 500))
        self.assertEqual(ids, ["host-oom"])

    def test_not_killed_with_room_in_the_group(self):
        self.assertEqual(self.killed_in_a_group(300), [])


class Spreading(FindingsTestCase):
    def test_gpus_that_no_tensor_parallel_size_suits_still_take_the_layers(self):
        command, gpus = f"vllm serve {self.model(45_000)}", ",".join(["20000MiB"] * 3)
        script = 'for index in range(99): take(500 + index, "llm_weights")'
        self.assertEqual(self.ids(script, command, gpus=gpus), ["weights-too-large", "idle-gpus"])
        self.assertEqual(
            self.report["findings"][0]["fixes"][0]["args"], ["--pipeline-parallel-size", "3"]
        )
        self.assertNotIn("No flag", str(self.report))
