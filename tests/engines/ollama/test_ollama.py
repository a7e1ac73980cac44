"""Real Ollama 0.17 under `vlmtrace run`. It is stripped, so its buffers have no phases."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

from tests.engines import harness, install, simulate
from tests.engines.llama_cpp import case, qwen2_vl
from tests.support import ANALYZER

ENGINE = "ollama"
PACKAGES = ["ollama=0.17.0=cuda_130h9684303_0"]
LOGGED = {**case.LOGGED, "llm_activations": r"llama_context: +CUDA0 compute buffer size ="}


def write_model(store):
    def blob(kind, write):
        digest = hashlib.sha256(kind.encode()).hexdigest()  # only a download is checked
        path = store / "blobs" / f"sha256-{digest}"
        write(path)
        return {"mediaType": kind, "digest": f"sha256:{digest}", "size": path.stat().st_size}

    shutil.rmtree(store, ignore_errors=True)
    manifests = store / "manifests" / "models.test" / "library" / "model"
    manifests.mkdir(parents=True)
    (store / "blobs").mkdir()
    layers = [
        blob("application/vnd.ollama.image.model", qwen2_vl.write_llm),
        blob("application/vnd.ollama.image.projector", qwen2_vl.write_projector),
    ]
    config = blob("application/json", lambda path: path.write_text('{"model_format": "gguf"}'))
    (manifests / "latest").write_text(json.dumps({"config": config, "layers": layers}))


class Served(harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        prefix = install.from_conda_forge(ENGINE, PACKAGES, cuda_version="13.0")
        folder = harness.folder_of(ENGINE)
        write_model(folder / "models")
        env = {**simulate.environment(), "LD_PRELOAD": None, "HOME": folder}
        env.update(OLLAMA_MODELS=folder / "models", OLLAMA_CONTEXT_LENGTH=8192)
        env.update(OLLAMA_HOST="127.0.0.1:11434")
        command = [sys.executable, Path(__file__).with_name("ask.py")]
        command += [ANALYZER, "run", "--", prefix / "bin" / "ollama", "serve"]
        cls.engine = harness.run_engine(ENGINE, "serve", command, gpus="8GiB", env=env)
        if cls.engine.facts.get("answer_tokens") != 4:
            raise AssertionError(f"there was no answer:\n{cls.engine.stderr}")
        cls.report = cls.engine.report()

    def test_the_server_and_its_runners_are_one_healthy_launch(self):
        self.assertEqual((self.report["launches_found"], self.report["outcome"]), (1, "ok"))
        self.assertRegex(self.report["command"], "ollama serve$")

    def test_the_engine_and_its_setting_are_named(self):
        self.assertEqual(self.report["engine"]["name"], "Ollama")
        settings = [(setting["name"], setting["value"]) for setting in self.report["settings"]]
        self.assertIn(("OLLAMA_CONTEXT_LENGTH", "8192"), settings)

    def test_the_logged_buffers_are_there_and_their_phase_is_not_guessed(self):
        logged = sum(case.logged_bytes(self.engine.stderr, start) for start in LOGGED.values())
        self.assert_within_one_percent(harness.phases(self.report)["unknown"], logged)

    def test_counts_equal_the_books(self):
        for process in self.report["processes"]:
            pid = process["pid"]
            self.assertEqual(self.engine.counts(pid), self.engine.booked_counts(pid))
