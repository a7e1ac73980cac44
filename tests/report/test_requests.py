"""With no engine to ask, settings are read from the command, its file and its variables."""

import json
import os
import textwrap
import threading

from tests.preload.case import everything_in
from tests.report.case import FindingsTestCase

FAILS = """
    take(9000, "llm_weights"); profile(500, "vision_activations"); free_mib()
    take(9500, "kv_cache"); serve(1000, "vision_activations"); serve(900, "vision_activations")
"""


class RequestsTestCase(FindingsTestCase):
    def requested(self, command, **options):
        self.ids(FAILS, command, **options)
        rows = (row for row in self.report["settings"] if row["source"] == "requested")
        return {row["name"]: row["value"] for row in rows}

    def from_file(self, content, flags="", command="vllm serve m"):
        path = self.scratch() / "serve.yaml"
        is_text = isinstance(content, str)
        path.write_bytes(textwrap.dedent(content).encode() if is_text else content)
        return self.requested(f"{command} --config {path} {flags}")

    def assert_noted(self, pattern):
        self.assertRegex("\n".join(self.report["notes"]), pattern)


class OneSettingInEveryWay(RequestsTestCase):
    """The spellings are those that vLLM's own parser takes to mean the same."""

    WANTED = {
        "--max-model-len": "8000",
        "--kv-cache-memory-bytes": str(9 << 30),
        "--enforce-eager": "",
        "--limit-mm-per-prompt": '{"image": 4, "video": {"num_frames": 32}}',
    }
    FILE = """\
        max-model-len: 8k
        kv-cache-memory-bytes: 9G
        enforce-eager: true
        limit-mm-per-prompt:
          image: 4
          video:
            num_frames: 32
        """

    def check(self, requested):
        self.assertEqual(requested, self.WANTED)
        self.assertEqual(self.fix()["args"][0], "--kv-cache-memory-bytes")
        self.assertNotIn("not read", " ".join(self.report["notes"]))

    def test_on_the_command_line(self):
        for flags in (
            f"--max-model-len 8000 --kv-cache-memory-bytes {9 << 30} --enforce-eager "
            f"--limit-mm-per-prompt '{self.WANTED['--limit-mm-per-prompt']}'",
            "--max_model_len=8_000 --kv_cache_memory=9G --enforce_eager "
            "--limit_mm_per_prompt.image=4 --limit_mm_per_prompt.video.num_frames 32",
            "--max-model-len 1 --max-model 8k --kv-cache-mem 9216M --no-enforce-eager --enforce "
            """--limit-mm.image 4 --limit-mm.video '{"num_frames": 32}'""",
        ):
            with self.subTest(flags):
                self.check(self.requested(f"vllm serve m {flags}"))

    def test_in_a_file_however_it_was_saved(self):
        text = textwrap.dedent(self.FILE)
        for content in (
            text.encode(),
            text.replace("\n", "\r\n").encode("utf-8-sig"),
            f"%YAML 1.1\n---\n# Größe\n{text}...\n".encode(),
            textwrap.indent(text, "  ").rstrip().encode(),
            (f"# {'-' * 100}\n" * 1000 + text).encode(),
        ):
            with self.subTest(content[:30]):
                self.check(self.from_file(content))

    def test_in_a_file_however_it_was_typed(self):
        for content in (
            """\
            "max_model_len" : 8_000  # tokens
            kv-cache-memory:
              '9G'
            enforce_eager: yes
            limit-mm-per-prompt.image: 4
            limit-mm-per-prompt.video.num_frames: 0x20
            max-num-seqs:
            skip-mm-profiling: off
            """,
            """\
            override-generation-config: {max_new_tokens: &tokens 8000, stop: &four 4}
            chat-template: |
              max-num-seqs: 7
            <<: [{max-model-len: *tokens, enforce-eager: On}, {max-model-len: 1}]
            kv-cache-memory-bytes: !!str 9G
            limit-mm-per-prompt: {image: *four, video: {<<: {num_frames: 1}, num_frames: 040}}
            """,
            json.dumps({name[2:]: value or True for name, value in self.WANTED.items()}, indent=1),
        ):
            with self.subTest(content[:40]):
                self.check(self.from_file(content))


class Precedence(RequestsTestCase):
    def test_the_command_line_prevails_over_the_file_wherever_it_stands(self):
        content = "max-model-len: 1\nmax-num-seqs: 2\nenforce-eager: true\ndtype: half"
        requested = self.from_file(
            content, "--max-num-seqs 4 --no-enforce-eager", "vllm serve m --max-model-len 3"
        )
        self.assertEqual(
            requested, {"--max-model-len": "3", "--max-num-seqs": "4", "--dtype": "half"}
        )

    def test_dotted_keys_join_each_other_and_replace_a_whole_value(self):
        flags = """--limit-mm-per-prompt.video 1 --limit-mm-per-prompt '{"audio": 9}'"""
        requested = self.from_file("limit-mm-per-prompt.image: 2", flags)
        self.assertEqual(json.loads(requested["--limit-mm-per-prompt"]), {"image": 2, "video": 1})

    def test_the_files_model_counts_only_if_the_command_names_none(self):
        content = f"model: {self.model(size_mib=123)}"
        self.from_file(content, command="vllm serve")
        self.assertEqual(self.report["model"]["weight_bytes"], 123 << 20)
        self.from_file(content, command="vllm serve not/downloaded")
        self.assertIsNone(self.report["model"])

    def test_a_fix_keeps_the_other_keys_of_a_nested_value(self):
        path = self.scratch() / "serve.yaml"
        path.write_text("mm-processor-kwargs:\n  fps: 0.5\n  max_pixels: 1_000_000\n")
        command = f"vllm serve {self.model(model_type='qwen2_vl')} --config {path}"
        self.ids('take(15000, "llm_weights"); profile(6000, "vision_activations")', command)
        value = json.loads(self.fix()["args"][1])
        self.assertEqual(value["fps"], 0.5)
        self.assertLess(value["max_pixels"], 1000000)

    def test_sglang_reads_its_file_alike(self):
        content = "mem-fraction: .7\ntp_size: 2\ndisable-cuda-graph: false\n"
        requested = self.from_file(content, "--tp 4", "python -m sglang.launch_server")
        self.assertEqual(sorted(requested.values()), ["0.7", "4"])


class FilesThatCannotBeRead(RequestsTestCase):
    def test_none_of_the_file_counts_and_a_note_says_why(self):
        laughs = "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12))
        for content, reason in (
            (b"dtype: half\n\tpassword: 1", "tab.* at line 3"),
            (b"dtype: *password", "undefined alias, at line 2"),
            (b"a: &a [*a]", "undefined alias"),
            (b"---\ndtype: half", "second document, at line 2"),
            (b"# \xe9t\xe9 password", "UTF-8.* at byte"),
            (b"a: " + b"[" * 500000, "nested too deeply"),
            (b"a0: &a0 1\n" + laughs.encode(), "too many values"),
            (b"#" * (1 << 20), "over 1"),
        ):
            with self.subTest(reason):
                self.assertEqual(self.from_file(b"max-num-seqs: 8\n" + content), {})
                self.assert_noted(f"the --config file was not read: .*{reason}")
                self.assertNotIn(b"password", everything_in(self.traced.traces[0]))

    def test_a_list_of_flags(self):
        self.from_file("- --max-num-seqs=8")
        self.assert_noted("not made of `name: value` pairs")

    def test_a_missing_file(self):
        self.requested("vllm serve m --config missing.yaml")
        self.assert_noted("the --config file was not read: No such file")

    def test_a_pipe_is_left_to_the_engine(self):
        path = self.scratch() / "serve.yaml"
        os.mkfifo(path)
        writer = threading.Thread(target=path.write_text, args=("dtype: half",), daemon=True)
        writer.start()
        self.requested(f"vllm serve m --config {path}")
        self.assert_noted("not a regular file")
        self.assertTrue(writer.is_alive())
        self.assertEqual(path.read_text(), "dtype: half")

    def test_a_file_that_the_engine_ignores(self):
        path = self.scratch() / "serve.yaml"
        path.write_text("max-num-seqs: 8")
        self.assertEqual(self.requested(f"vllm serve m --config={path}"), {})
        self.assert_noted("vLLM takes `--config FILE`, and ignores `--config=FILE`")

    def test_another_programs_file_is_its_own_affair(self):
        self.from_file("{{ template }}: [", command="python train.py")
        self.assertNotIn("not read", " ".join(self.report["notes"]))

    def test_only_listed_values_are_recorded(self):
        requested = self.from_file("""\
            api-key: &key hunter2
            dtype: *key
            mm-processor-kwargs: {fps: *key, hunter2: 1, size: {hunter2: 2}, max_pixels: 9}
            limit-mm-per-prompt.hunter2: 1
            """)
        self.assertEqual(json.loads(requested["--mm-processor-kwargs"])["max_pixels"], 9)
        self.assertNotIn(b"hunter2", everything_in(self.traced.traces[0]))


class LlamaCpp(RequestsTestCase):
    def test_a_flag_prevails_over_its_variable(self):
        env = {"LLAMA_ARG_CTX_SIZE": 4096, "LLAMA_ARG_CACHE_TYPE_K": "q4_0"}
        self.assertEqual(
            self.requested("llama-server -c 512", env=env),
            {"--ctx-size": "512", "--cache-type-k": "q4_0"},
        )

    def test_a_switch_has_a_variable_and_its_opposite(self):
        for flags, env, is_on in (
            ("", {"LLAMA_ARG_MMPROJ_OFFLOAD": "false"}, True),
            ("", {"LLAMA_ARG_MMPROJ_OFFLOAD": "1"}, False),
            ("", {"LLAMA_ARG_MMPROJ_OFFLOAD": "1", "LLAMA_ARG_NO_MMPROJ_OFFLOAD": "0"}, True),
            ("--mmproj-offload", {"LLAMA_ARG_MMPROJ_OFFLOAD": "0"}, False),
        ):
            requested = self.requested(f"llama-server {flags}", env=env)
            self.assertEqual(requested, {"--no-mmproj-offload": ""} if is_on else {}, env)

    def test_it_has_no_units_and_takes_no_flag_for_a_value(self):
        self.assertEqual(
            self.requested("llama-server -c 32k -fa -ngl -1"),
            {"--ctx-size": "32", "--flash-attn": "", "--n-gpu-layers": "-1"},
        )

    def test_the_model_may_be_in_a_variable(self):
        folder = self.scratch()
        env = {"LLAMA_ARG_MODEL": folder / "a.gguf", "LLAMA_ARG_MMPROJ": folder / "b.gguf"}
        for path, size_mib in zip(env.values(), (3, 2)):
            path.write_bytes(b"GGUF\3".ljust(size_mib << 20, b"\0"))
        self.requested("llama-server", env=env)
        self.assertEqual(self.report["model"]["weight_bytes"], 5 << 20)
        self.requested("llama-server -m elsewhere.gguf", env=env)
        self.assertIsNone(self.report["model"])
