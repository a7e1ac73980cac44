"""The SGLang rules on call chains that the recorded models do not make."""

from tests.engines.vllm.recorded import test_chains as chains

scheduler = chains.frames_in("sglang/srt/managers/scheduler.py")
embedding = chains.frames_in("sglang/srt/managers/mm_utils.py")
loader = chains.frames_in("sglang/srt/model_loader/loader.py")
model = chains.frames_in("sglang/srt/models/some_model.py")
layers = chains.frames_in("sglang/srt/layers/some_layer.py")
common = chains.frames_in("sglang/srt/utils/common.py")

TOP = "OwlForConditionalGeneration"
BUILD = loader("DefaultModelLoader.load_model") + model(f"{TOP}.__init__")
LOAD = scheduler("Scheduler.__init__", "Scheduler.init_tp_model_worker") + BUILD
STEP = scheduler("Scheduler.event_loop_overlap") + model(f"{TOP}.forward")
STEP += embedding("general_mm_embed_routine")
LINEAR = layers("RowParallelLinear.__init__")


class UnknownModel(chains.ChainTestCase):
    def test_what_is_not_the_language_model_is_the_tower(self):
        self.assert_label(LOAD + model("Retina.__init__") + LINEAR, "vision_weights", "load")

    def test_language_model_needs_no_known_name(self):
        brain = LOAD + model("Brain.__init__")
        self.assert_label(brain + common("make_layers") + LINEAR, "llm_weights", "load")
        self.assert_label(brain + layers("VocabParallelEmbedding.__init__"), "llm_weights", "load")

    def test_forward_passes_need_no_known_names(self):
        encode = embedding("get_embedding_and_mask") + model("Retina.forward")
        self.assert_label(STEP + encode, "vision_activations", "serve")
        self.assert_label(STEP + model("Brain.forward"), "llm_activations", "serve")

    def test_sound_is_not_vision(self):
        self.assert_label(LOAD + model("OwlAudioEncoder.__init__") + LINEAR, "weights", "load")
        listen = embedding("get_embedding_and_mask") + model(f"{TOP}.get_audio_feature")
        self.assert_label(STEP + listen, "activations", "serve")

    def test_draft_model_owns_its_layers(self):
        chain = scheduler("Scheduler.maybe_init_draft_worker") + BUILD + LINEAR
        self.assert_label(chain, "draft_model", "load")
