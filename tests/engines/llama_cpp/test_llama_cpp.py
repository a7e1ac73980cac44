"""conda-forge's CUDA build of llama-mtmd-cli, against the sizes in its own log."""

import functools
import re

from tests.engines import harness, install, standins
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


@functools.cache
def prepare():
    prefix = install.from_conda_forge(ENGINE, PACKAGES, cuda_version="12.9")
    folder = harness.folder_of(ENGINE)
    real = [prefix / "lib" / name for name in ("libcudart.so.12", "libcublas.so.12")]
    qwen2_vl.write_llm(folder / "model.gguf")
    qwen2_vl.write_projector(folder / "projector.gguf")
    command = [prefix / "bin" / "llama-mtmd-cli", "--model", folder / "model.gguf"]
    command += ["--mmproj", folder / "projector.gguf", "--prompt", "Describe it.", "--predict", 4]
    command += ["--ctx-size", 8192, "--n-gpu-layers", 99, "--fit", "off", "--offline"]
    return command, standins.build(folder / "lib", real)


def describe_image(scenario, width, height, gpus):
    command, env = prepare()
    image = harness.folder_of(ENGINE) / f"{scenario}.ppm"
    with image.open("wb") as file:
        file.write(f"P6 {width} {height} 255\n".encode())
        file.truncate(file.tell() + width * height * 3)
    return harness.run_engine(ENGINE, scenario, [*command, "--image", image], gpus=gpus, env=env)


class LoggedSizes:
    """Every buffer is live at the peak. Sets `engine`, the finished run, in setUpClass."""

    def logged_bytes(self, start):
        found = re.search(rf"{start} +([\d.]+) MiB", self.engine.stderr)
        self.assertTrue(found, f"the log has no line {start!r}:\n{self.engine.stderr}")
        return round(float(found[1]) * MIB)

    def check_phase(self, phase):
        reported = harness.phases(self.engine.report(at="peak")).get(phase, 0)
        self.assert_within_one_percent(reported, self.logged_bytes(LOGGED[phase]))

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

    def test_counts_equal_the_books(self):
        self.assertEqual(self.engine.counts(), self.engine.booked_counts())
        self.assertTrue(self.engine.report()["complete"])


class LargeImage(LoggedSizes, harness.EngineTestCase):
    """The GPU holds the warm-up image's compute buffer, but not a 4K image's."""

    @classmethod
    def setUpClass(cls):
        cls.engine = describe_image("large-image", 3840, 2160, gpus="3750MiB")

    def test_failure_is_the_vision_buffer_that_the_log_names(self):
        self.assertNotEqual(self.engine.status, 0)
        report = self.engine.report()
        self.assertEqual(report["outcome"], "oom")
        failure = report["failure"]
        self.assertEqual((failure["call"], failure["phase"]), ("cudaMalloc", "vision_activations"))
        logged = self.logged_bytes("ggml_backend_cuda_buffer_type_alloc_buffer: allocating")
        self.assert_within_one_percent(failure["requested_bytes"], logged)

    def test_cause_is_a_vision_spike(self):
        self.assertEqual(harness.finding_ids(self.engine.report())[:1], ["vision-spike"])

    def test_the_debugger_started_by_the_abort_leaves_no_trace(self):
        self.assertEqual(len(self.engine.traces), 1)


class SmallImage(LoggedSizes, harness.EngineTestCase):
    @classmethod
    def setUpClass(cls):
        cls.engine = describe_image("small-image", 640, 480, gpus="8GiB")

    def test_outcome_is_ok_and_nothing_is_blamed(self):
        self.assertEqual(self.engine.status, 0, self.engine.stderr)
        report = self.engine.report()
        self.assertEqual((report["outcome"], report["failure"]), ("ok", None))
        self.assertEqual(harness.finding_ids(report), [])
