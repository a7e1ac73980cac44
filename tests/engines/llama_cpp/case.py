"""Installs conda-forge's CUDA build of llama.cpp, and compares a report with its log."""

import functools
import re

from tests.engines import harness, install, simulate
from tests.engines.llama_cpp import qwen2_vl
from tests.support import MIB

ENGINE = "llama.cpp"
PACKAGES = ["llama.cpp=7880=cuda129_heccb243_0", "cuda-version=12.9"]

# The start of the log line that gives each phase's size.
LOGGED = {
    "llm_weights": r"load_tensors: +CUDA0 model buffer size =",
    "kv_cache": r"llama_kv_cache: +CUDA0 KV buffer size =",
    "llm_activations": r"sched_reserve: +CUDA0 compute buffer size =",
    "vision_weights": r"load_hparams: model size:",
    "vision_activations": r"alloc_compute_meta: +CUDA0 compute buffer size =",
}
FAILED_REQUEST = "ggml_backend_cuda_buffer_type_alloc_buffer: allocating"


@functools.cache
def installed():
    """The folder of programs, and the simulated GPU's settings."""
    prefix = install.from_conda_forge(ENGINE, PACKAGES, cuda_version="12.9")
    return prefix / "bin", simulate.environment()


@functools.cache
def prepare():
    """The same, and between them the options that the programs share."""
    (programs, env), folder = installed(), harness.folder_of(ENGINE)
    qwen2_vl.write_llm(folder / "model.gguf")
    qwen2_vl.write_projector(folder / "projector.gguf")
    options = ["--model", folder / "model.gguf", "--mmproj", folder / "projector.gguf"]
    options += ["--ctx-size", 8192, "--n-gpu-layers", 99, "--fit", "off", "--offline"]
    return programs, options, env


def black_image(width, height):
    return f"P6 {width} {height} 255\n".encode() + bytes(width * height * 3)


def logged_bytes(log, start):
    found = re.search(rf"{start} +([\d.]+) MiB", log)
    if not found:
        raise AssertionError(f"the log has no line {start!r}:\n{log}")
    return round(float(found[1]) * MIB)


class LoggedSizes:
    """Every buffer is live at the peak. Sets `engine`, the finished run, in setUpClass."""

    def check_phase(self, phase):
        reported = harness.phases(self.engine.report(at="peak")).get(phase, 0)
        self.assert_within_one_percent(reported, logged_bytes(self.engine.stderr, LOGGED[phase]))

    def test_llm_weights_match_the_log(self):
        self.check_phase("llm_weights")

    def test_kv_cache_matches_the_log(self):
        self.check_phase("kv_cache")

    def test_llm_compute_buffer_matches_the_log(self):
        self.check_phase("llm_activations")

    def test_vision_weights_match_the_log(self):
        self.check_phase("vision_weights")

    def test_vision_compute_buffer_matches_the_log(self):
        self.check_phase("vision_activations")

    def test_nothing_is_unknown(self):
        self.assertEqual(harness.phases(self.engine.report(at="peak")).get("unknown", 0), 0)

    def test_the_engine_and_its_context_size_are_named(self):
        report = self.engine.report()
        self.assertEqual(report["engine"]["name"], "llama.cpp")
        self.assertIn(("--ctx-size", "8192"), [(s["name"], s["value"]) for s in report["settings"]])


class VisionBufferFails(LoggedSizes):
    """The GPU holds the warm-up image's compute buffer, but not a 4K image's."""

    def test_failure_is_the_vision_buffer_that_the_log_names(self):
        report = self.engine.report()
        self.assertEqual(report["outcome"], "oom")
        failure = report["failure"]
        self.assertEqual((failure["call"], failure["phase"]), ("cudaMalloc", "vision_activations"))
        logged = logged_bytes(self.engine.stderr, FAILED_REQUEST)
        self.assert_within_one_percent(failure["requested_bytes"], logged)

    def test_cause_is_a_vision_spike(self):
        self.assertEqual(harness.finding_ids(self.engine.report())[:1], ["vision-spike"])


class TwoGpus:
    """The LLM's layers and their KV cache are spread, and the projector is on the first GPU."""

    def reported(self, gpu, phase):
        devices = self.engine.report(at="peak")["devices"]
        return sum(device["phases"][phase] for device in devices if device["ordinal"] == gpu)

    def test_each_gpus_buffers_match_the_log(self):
        for gpu in (0, 1):
            for phase in ("llm_weights", "kv_cache", "llm_activations"):
                start = LOGGED[phase].replace("CUDA0", f"CUDA{gpu}")
                with self.subTest(gpu=gpu, phase=phase):
                    logged = logged_bytes(self.engine.stderr, start)
                    self.assert_within_one_percent(self.reported(gpu, phase), logged)

    def test_vision_is_on_the_first_gpu_alone(self):
        logged = logged_bytes(self.engine.stderr, LOGGED["vision_weights"])
        self.assert_within_one_percent(self.reported(0, "vision_weights"), logged)
        self.assertEqual(self.reported(1, "vision_weights"), 0)


class Books:
    """For a live run."""

    def test_counts_equal_the_books(self):
        self.assertEqual(self.engine.counts(), self.engine.booked_counts())
        self.assertTrue(self.engine.report()["complete"])
