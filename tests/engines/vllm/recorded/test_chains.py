"""The vLLM rules on call chains that no installed engine makes: 0.6's, and unknown models'."""

import json
import sys
from pathlib import Path

from tests.support import TracedTestCase, analyze

PROGRAM = Path(__file__).with_name("call_chain.py")
PACKAGES = "/opt/vllm/lib/python3.11/site-packages"  # a virtual environment called vllm


def frames_in(file):
    """Makes frames of one file from names such as `Class.method` and `function`."""

    def frames(*names):
        return [f"{PACKAGES}/{file}:{':'.join(name.rpartition('.')[::2])}" for name in names]

    return frames


worker = frames_in("vllm/worker/worker.py")
worker_base = frames_in("vllm/worker/worker_base.py")
runner = frames_in("vllm/worker/model_runner.py")
v1_worker = frames_in("vllm/v1/worker/gpu_worker.py")
v1_runner = frames_in("vllm/v1/worker/gpu_model_runner.py")
loader = frames_in("vllm/model_executor/model_loader/loader.py")
model = frames_in("vllm/model_executor/models/some_model.py")
linear = frames_in("vllm/model_executor/layers/linear.py")

LOAD = worker("Worker.load_model") + loader("DefaultModelLoader.load_model", "_initialize_model")
MAKE_LAYER = linear("RowParallelLinear.__init__", "UnquantizedLinearMethod.create_weights")
QUANTISE = frames_in("vllm/model_executor/layers/quantization/fp8.py")(
    "Fp8LinearMethod.process_weights_after_loading"
)
RUN_LAYER = linear("RowParallelLinear.forward", "UnquantizedLinearMethod.apply")


class ChainTestCase(TracedTestCase):
    def assert_label(self, chain, phase, stage):
        (device,) = self.trace(sys.executable, "-S", PROGRAM, *chain).report()["devices"]
        (holder,) = device["holders"]
        self.assertEqual((holder["phase"], holder["stage"]), (phase, stage))

    def phases_of(self, rows):
        """Of the tensor that call_chain.py makes for each row. An outermost frame numbers them."""
        listing = self.scratch() / "chains.json"
        rows = [row | {"chain": [f"main.py::row_{n}", *row["chain"]]} for n, row in enumerate(rows)]
        listing.write_text(json.dumps(rows))
        run = self.trace(sys.executable, "-S", PROGRAM, f"@{listing}", gpus="64GiB")
        phases = {}
        for line in analyze("export", "--to", "folded", run.folder).stdout.splitlines():
            _, phase, *frames = line.split(";")
            phases |= {int(f.split()[0][4:]): phase for f in frames if f.startswith("row_")}
        return [phases[number] for number in range(len(rows))]


class Version06(ChainTestCase):
    TOP = "Qwen2VLForConditionalGeneration"
    STEP = runner("ModelRunner.execute_model") + model(f"{TOP}.forward")
    SERVE = worker_base("Worker.execute_model") + STEP
    ENCODE = model(f"{TOP}._process_image_input", "Qwen2VisionTransformer.forward") + RUN_LAYER
    DECODE = model("Qwen2Model.forward", "Qwen2DecoderLayer.forward") + RUN_LAYER

    def test_weights(self):
        tower = model(f"{self.TOP}.__init__", "Qwen2VisionTransformer.__init__")
        llm = model(f"{self.TOP}.__init__", "init_vllm_registered_model", "Qwen2Model.__init__")
        self.assert_label(LOAD + tower + MAKE_LAYER, "vision_weights", "load")
        self.assert_label(LOAD + llm + MAKE_LAYER, "llm_weights", "load")

    def test_kv_cache(self):
        chain = worker("Worker.initialize_cache", "Worker._init_cache_engine")
        chain += frames_in("vllm/worker/cache_engine.py")("CacheEngine.__init__")
        self.assert_label(chain, "kv_cache", "load")

    def test_profile_run(self):
        chain = worker("Worker.determine_num_available_blocks") + runner("ModelRunner.profile_run")
        self.assert_label(chain + self.STEP + self.ENCODE, "vision_activations", "profile")
        self.assert_label(chain + self.STEP + self.DECODE, "llm_activations", "profile")

    def test_capture(self):
        chain = worker("Worker.initialize_cache", "Worker._warm_up_model")
        chain += runner("ModelRunner.capture_model", "CUDAGraphRunner.capture")
        self.assert_label(chain + self.DECODE, "llm_activations", "capture")

    def test_serving(self):
        self.assert_label(self.SERVE + self.ENCODE, "vision_activations", "serve")
        self.assert_label(self.SERVE + self.DECODE, "llm_activations", "serve")

    def test_custom_all_reduce(self):
        chain = worker("Worker.init_device", "init_worker_distributed_environment")
        chain += frames_in("vllm/distributed/device_communicators/custom_all_reduce.py")(
            "CustomAllreduce.__init__", "create_shared_buffer"
        )
        self.assert_label(chain, "communication", "load")


class UnknownModel(ChainTestCase):
    TOP = "OwlForConditionalGeneration"
    ENCODE = v1_worker("Worker.execute_model") + v1_runner("GPUModelRunner._execute_mm_encoder")

    def test_what_is_not_the_language_model_is_the_tower(self):
        chain = LOAD + model(f"{self.TOP}.__init__", "Retina.__init__") + MAKE_LAYER
        self.assert_label(chain, "vision_weights", "load")

    def test_language_model_needs_no_known_name(self):
        for builder in ("init_vllm_registered_model", "make_layers"):
            chain = LOAD + model(f"{self.TOP}.__init__", builder, "Brain.__init__") + MAKE_LAYER
            self.assert_label(chain, "llm_weights", "load")

    def test_encoder_needs_no_known_name(self):
        for top in (self.TOP, "Owl"):
            chain = model(f"{top}.embed_multimodal", f"{top}._look", "Retina.forward")
            self.assert_label(self.ENCODE + chain + RUN_LAYER, "vision_activations", "serve")

    def test_sound_is_not_vision(self):
        chain = LOAD + model(f"{self.TOP}.__init__", "OwlAudioEncoder.__init__") + MAKE_LAYER
        self.assert_label(chain, "audio_weights", "load")

    def test_a_buffer_for_a_batch_is_no_weight(self):
        self.assert_label(LOAD + model(f"{self.TOP}.__init__"), "workspace", "load")

    def test_draft_model_owns_its_layers(self):
        chain = v1_worker("Worker.load_model")
        chain += frames_in("vllm/v1/spec_decode/eagle.py")("EagleProposer.load_model")
        chain += model("OwlForCausalLM.__init__") + MAKE_LAYER
        self.assert_label(chain, "draft_model", "load")


class QuantisedLayers(ChainTestCase):
    def assert_phases(self, architecture, phases, callers=LOAD):
        rows = [
            {"chain": callers + QUANTISE, "layer": name, "model": architecture} for name in phases
        ]
        self.assertEqual(dict(zip(phases, self.phases_of(rows))), phases)

    def test_a_layers_name_tells_its_tower(self):
        phases = {
            "visual.blocks.0.attn.qkv": "vision_weights",
            "language_model.model.layers.0.mlp.vision_experts": "llm_weights",
            "audio_tower.layers.0.fc1": "audio_weights",
            "multi_modal_projector.linear_1": "vision_weights",
            "retina.0": "weights",
            "model.encoder.layers.0.fc1": "weights",
            "": "weights",
        }
        self.assert_phases("OwlForConditionalGeneration", phases)

    def test_in_a_model_of_sound_encoder_and_projector_hear(self):
        phases = {
            "model.encoder.layers.0.fc1": "audio_weights",
            "multi_modal_projector.linear_1": "audio_weights",
            "model.decoder.layers.0.encoder_attn.q_proj": "llm_weights",
        }
        self.assert_phases("WhisperForConditionalGeneration", phases)

    def test_code_that_builds_a_part_of_either_tower(self):
        top = LOAD + model("Gemma4ForConditionalGeneration.__init__")
        rows = [
            {"chain": top + model(builder) + MAKE_LAYER, "layer": name}
            for builder in ("Gemma3nMultimodalEmbedder.__init__", "replace_linear_class")
            for name in ("gemma_audio", "gemma_vision")
        ]
        self.assertEqual(self.phases_of(rows), ["audio_weights", "vision_weights"] * 2)

    def test_a_draft_model_keeps_its_layers(self):
        callers = frames_in("vllm/v1/spec_decode/eagle.py")("EagleProposer.load_model") + LOAD
        self.assert_phases("OwlForCausalLM", {"model.layers.0.mlp": "draft_model"}, callers)


class OtherEngine(ChainTestCase):
    def test_vllms_names_mean_nothing_in_another_package(self):
        chain = frames_in("other/v1/worker/gpu_worker.py")(
            "Worker.determine_available_memory", "Worker.execute_model", "EagleProposer.propose"
        )
        self.assert_label(chain, "unknown", "other")
