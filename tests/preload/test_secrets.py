"""What is not on the list reaches no file, compressed or not, no report, and not stderr."""

import json
import shlex

from tests.preload.case import PreloadTestCase, everything_in

SECRET = "s3cr3tQ7"
MODEL = "harmless-model-name"


class Secrets(PreloadTestCase):
    def assert_kept_out(self, run):
        """Returns the command. MODEL shows that the search can see what was written."""
        written = b"".join(map(everything_in, run.folder.iterdir())).decode("latin-1")
        report = run.report()
        self.assertTrue(MODEL in written and MODEL in report["command"], run)
        self.assertFalse(SECRET in written, f"in the files of {run}")
        self.assertNotIn(SECRET, json.dumps(report) + run.stderr)
        return report["command"]

    def with_arguments(self, *arguments, **options):
        command = ["workers", "forked_and_spawned", 3, "--model", MODEL, *arguments]
        command = self.assert_kept_out(self.play(*command, status=3, **options))
        return command.partition(f"{MODEL} ")[2]

    def test_a_prompt_is_left_out_and_that_shows(self):
        self.assertEqual(self.with_arguments("-p", f"Read the scan of {SECRET}"), "-p REDACTED")
        self.assertEqual(self.with_arguments(SECRET, "and", "more"), "REDACTED")
        self.assertEqual(self.with_arguments(f"--- {SECRET} ---", f"-p{SECRET}"), "REDACTED")

    def test_a_flag_that_no_list_names_loses_its_values(self):
        kept = self.with_arguments("--conn", "a", SECRET, f"--x={SECRET}", "--max-model-len", 31337)
        self.assertEqual(kept, "--conn REDACTED --x=REDACTED --max-model-len 31337")

    def test_a_long_prompt_does_not_hide_the_flags_after_it(self):
        prompt = f"{SECRET} " * 10000
        kept = self.with_arguments(f"--prompt={prompt}", prompt, "--max-model-len", 31337)
        self.assertEqual(kept, "--prompt=REDACTED REDACTED --max-model-len 31337")

    def test_a_config_file(self):
        config = self.scratch() / "serve.yaml"
        config.write_text(f"pin: 86420975\ndtype: {SECRET}\nmax-model-len: 31337\n")
        run = self.play("workers", "worker", 2, "--model", MODEL, "--config", config)
        self.assert_kept_out(run)
        written = everything_in(run.traces[0])
        self.assertEqual((b"31337" in written, b"86420975" in written), (True, False))

    def test_a_password_in_the_models_address(self):
        self.with_arguments("--model", f"https://user:{SECRET}@models.invalid/llava")

    def test_json_keeps_only_its_listed_members(self):
        options = json.dumps({"max_pixels": 4096, SECRET: 1, "fps": SECRET})
        kept = shlex.split(self.with_arguments("--mm-processor-kwargs", options, "--x", options))
        self.assertEqual(
            json.loads(kept[1]), {"max_pixels": 4096, "REDACTED": "REDACTED", "fps": "REDACTED"}
        )
        self.assertEqual(kept[2:], ["--x", "REDACTED"])

    def test_the_environment(self):
        unlisted = "HF_TOKEN VLLM_API_KEY S3_SECRET_ACCESS_KEY LLAMA_API_KEY ANYTHING_ELSE"
        listed = "RANK PYTORCH_ALLOC_CONF VLLM_ATTENTION_BACKEND CUDA_MODULE_LOADING"
        self.with_arguments(env=dict.fromkeys(f"{unlisted} {listed}".split(), SECRET))

    def test_a_command_given_to_a_shell(self):
        program = shlex.quote(str(self.programs / "workers"))
        script = f"HF_TOKEN={SECRET} {program} worker 2 --model {MODEL} --api-key {SECRET}; true"
        self.assert_kept_out(self.trace("sh", "-c", script))

    def test_a_trace_that_was_never_closed(self):
        run = self.pause("endings", "failure", "pause", "--model", MODEL, "--api-key", SECRET)
        self.assert_kept_out(run.kill())
