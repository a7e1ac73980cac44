"""Secrets reach neither the files, compressed or not, nor the report, nor stderr."""

import json
import shlex

from tests.preload.case import PreloadTestCase, everything_in

SECRET = "s3cr3tQ7"
HARMLESS = "harmless-model-name"


class Secrets(PreloadTestCase):
    def assert_kept_out(self, run):
        """Returns the report as text. HARMLESS shows that the search can see what was written."""
        written = b"".join(map(everything_in, run.folder.iterdir())).decode("latin-1")
        report = json.dumps(run.report())
        self.assertTrue(HARMLESS in written and HARMLESS in report, run)
        self.assertFalse(SECRET in written, f"in the files of {run}")
        self.assertNotIn(SECRET, report + run.stderr)
        return report

    def with_arguments(self, *arguments, **options):
        command = ["workers", "forked_and_spawned", 3, HARMLESS, *arguments]
        return self.assert_kept_out(self.play(*command, status=3, **options))

    def test_the_engines_secret_flags(self):
        flags = "api-key api-keys admin-api-key hf-token hf_token ssl-keyfile-password"
        for flag in ["-hft", "--api_key", *(f"--{name}" for name in flags.split())]:
            self.with_arguments(flag, SECRET)
            self.with_arguments(f"{flag}={SECRET}")

    def test_a_config_file(self):
        config = self.scratch() / "serve.yaml"
        config.write_text(f"api-key: 86420975\nhf_token: {SECRET}\nmax-model-len: 31337\n")
        run = self.play("workers", "worker", 2, HARMLESS, "--config", config)
        self.assert_kept_out(run)
        written = everything_in(run.traces[0])
        self.assertEqual((b"31337" in written, b"86420975" in written), (True, False))

    def test_a_flag_with_several_secrets(self):
        report = self.with_arguments("--api-key", "first", SECRET, "--max-model-len", 31337)
        self.assertIn("31337", report)
        self.with_arguments("--api-keys", "first", "second", SECRET)

    def test_a_password_in_an_address(self):
        self.with_arguments("--model", f"https://user:{SECRET}@models.invalid/llava")

    def test_a_secret_inside_a_json_argument(self):
        self.with_arguments("--model-loader-extra-config", json.dumps({"api_key": SECRET}))

    def test_sizes_in_tokens_are_not_secrets(self):
        report = self.with_arguments("--max-num-batched-tokens", 31337, "--tokenizer", "my-words")
        self.assertIn("31337", report)
        self.assertIn("my-words", report)

    def test_the_environment(self):
        names = "HF_TOKEN HUGGING_FACE_HUB_TOKEN VLLM_API_KEY S3_SECRET_ACCESS_KEY LLAMA_API_KEY"
        self.with_arguments(
            env=dict.fromkeys([*names.split(), "S3_ACCESS_KEY_ID", "ANYTHING_ELSE"], SECRET)
        )

    def test_a_command_given_to_a_shell(self):
        program = shlex.quote(str(self.programs / "workers"))
        script = f"HF_TOKEN={SECRET} {program} worker 2 {HARMLESS} --api-key {SECRET}; true"
        self.assert_kept_out(self.trace("sh", "-c", script))

    def test_a_trace_that_was_never_closed(self):
        run = self.pause("endings", "failure", "pause", HARMLESS, "--api-key", SECRET)
        self.assert_kept_out(run.kill())
