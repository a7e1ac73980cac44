"""Fixes in the words of SGLang, LMDeploy, Ollama and llama-cpp-python, from scripts that pass for
them. tests/engines holds the same words to the real engines."""

import shlex

from tests.engines.llama_cpp import llm
from tests.report.case import FindingsTestCase

GIB = 1024
CAPTURE = (
    'take(9000, "llm_weights"); take(free_mib() - 300, "kv_cache"); capture(200); capture(200)'
)
PREPROCESSOR = """
    engine = worker('take(9000, "llm_weights"); take(free_mib() - 600, "kv_cache")')
    take(900)
"""
FULL_CACHE = 'take(9000, "llm_weights"); take(free_mib() - 500, "kv_cache")\n'
LATE_TOWER = 'take(17000, "llm_weights"); take(1700, "kv_cache"); take(1500, "vision_weights")'


class Imitation(FindingsTestCase):
    def within(self, file, script, command=None, package=None, **options):
        """Runs `script` as a file of an environment, which may have `package`: NAME-VERSION."""
        packages = self.scratch() / "site-packages"
        (packages / f"{package}.dist-info").mkdir(parents=True)
        source = "\n".join(line.strip() for line in script.splitlines())
        return self.ids(
            f"exec(compile({source!r}, {str(packages / file)!r}, 'exec'))", command, **options
        )

    def fixes(self):
        return [fix for finding in self.report["findings"] for fix in finding["fixes"]]

    def flags(self):
        return [shlex.join(fix["args"]) for fix in self.fixes() if fix["args"]]

    def values(self):
        """Of the first fix, by flag."""
        words = self.fixes()[0]["args"]
        return dict(zip(words[::2], map(float, words[1::2]), strict=True))


class SGLang(Imitation):
    def switches(self, version):
        found = []
        for script in (CAPTURE, PREPROCESSOR):
            self.within("sglang/srt/a.py", script, "sglang serve m", f"sglang-{version}")
            found += [flags for flags in self.flags() if "--mem-fraction-static" not in flags]
        return found

    def test_recent_versions_get_the_switches_that_replace_the_deprecated_ones(self):
        graphs = "--cuda-graph-backend-decode disabled --cuda-graph-backend-prefill disabled"
        for version in ("0.5.23", "1.0.1"):
            self.assertEqual(self.switches(version), [graphs, "--image-processor-backend pil"])

    def test_older_ones_get_those_that_they_have(self):
        self.assertEqual(
            self.switches("0.5.9"), ["--disable-cuda-graph", "--disable-fast-image-processor"]
        )

    def test_offloading_comes_with_a_fraction_that_leaves_a_cache_and_room_to_work(self):
        self.ids("take(22000, 'llm_weights')", f"sglang serve {self.model(22000)}")
        values = self.values()
        weights_mib = 22000 - values["--cpu-offload-gb"] * GIB
        budget_mib = values["--mem-fraction-static"] * 19700
        self.assertGreater(budget_mib - weights_mib, GIB)
        self.assertGreater(19700 - budget_mib, 2 * GIB)

    def test_a_neighbour_is_the_cause_if_no_fraction_of_what_it_leaves_would_do(self):
        script, command = "take(9000, 'llm_weights'); free_mib(); sys.exit(1)", "sglang serve m"
        command += " --mem-fraction-static 0.5"
        self.assertEqual(self.ids(script, command, self.neighbour(9500))[0], "other-process")
        self.assertEqual(self.ids(script, command, self.neighbour(4000)), ["kv-budget-refused"])
        self.assertGreater(self.values()["--mem-fraction-static"] * 15400, 9000 + GIB)

    def test_a_chunk_is_cut_from_the_pass_that_failed_and_not_from_the_limit(self):
        """A token of this model takes at least 16 bytes for each channel."""
        model = self.model(hidden_size=4096, num_hidden_layers=32, num_attention_heads=32)
        script = FULL_CACHE + 'give_back(serve(20, "llm_activations"))\n'
        script += 'serve(1000, "llm_activations")'
        self.ids(script, f"sglang serve {model} --chunked-prefill-size 65536")
        self.assertLess(self.values()["--chunked-prefill-size"] * 4096 * 16, 500 << 20)


class LMDeploy(Imitation):
    def test_a_smaller_batch_is_below_the_lowest_default(self):
        self.ids(FULL_CACHE + "warm_up(compute_logits, 620)", "lmdeploy serve api_server m")
        self.assertLess(self.values()["--max-batch-size"], 128 * 500 / 620)

    def test_a_pipeline_is_told_where_its_keyword_goes(self):
        self.within("lmdeploy/api.py", FULL_CACHE + 'serve(620, "llm_activations")')
        self.assertRegex(self.fix()["text"], r"cache_max_entry_count=0\.\d+ .* backend_config=")

    def test_more_gpus_come_with_a_fraction_only_if_the_default_leaves_too_little(self):
        for size_mib, flags in ((30000, ["--tp", "--cache-max-entry-count"]), (20000, ["--tp"])):
            command = f"lmdeploy serve api_server {self.model(size_mib)}"
            command += " --cache-max-entry-count 0.6"
            self.ids(f"take({size_mib}, 'llm_weights')", command, gpus="20000MiB,20000MiB")
            self.assertEqual(list(self.values()), flags)


class LlamaCppPython(Imitation):
    def test_a_fix_has_the_keywords_that_it_takes(self):
        """It has n_ctx, and no keyword for a narrower cache by that name."""
        path = self.scratch() / "model.gguf"
        llm.LLAMA_3_1_8B._replace(vocabulary=1024).write(path)
        script = 'take(3750, "llm_weights"); take(16384, "kv_cache")'
        self.within("libllama.so.0", script, f"python app.py {path}")
        (fix,) = self.fixes()
        self.assertRegex(fix["text"], r"^In Python, n_ctx=\d+ ")


class Ollama(Imitation):
    def variables(self, runner):
        self.within(f"lib/ollama/{runner}", LATE_TOWER, "ollama serve")
        return {name: int(value) for fix in self.fixes() for name, value in fix["env"].items()}

    def test_llama_server_is_told_to_leave_room_for_the_tower(self):
        ((name, mib),) = self.variables("llama-server").items()
        self.assertEqual(name, "LLAMA_ARG_FIT_TARGET")
        self.assertTrue(1500 < mib < 4500, mib)

    def test_its_own_runner_is_given_an_overhead(self):
        ((name, size),) = self.variables("ollama").items()
        self.assertEqual(name, "OLLAMA_GPU_OVERHEAD")
        self.assertTrue(1500 << 20 < size < 4500 << 20, size)
