"""The LMDeploy rules on call chains that the recorded models do not make."""

from tests.engines.vllm.recorded import test_chains as chains

agent = chains.frames_in("lmdeploy/pytorch/engine/model_agent/agent.py")
model = chains.frames_in("lmdeploy/pytorch/models/some_model.py")
loader = chains.frames_in("lmdeploy/turbomind/model_loader.py")
exported = chains.frames_in("lmdeploy/turbomind/models/some_model.py")
beside = chains.frames_in("lmdeploy/vl/model/some_model.py")

TOP = "OwlForConditionalGeneration"
LOAD = agent("BaseModelAgent.build_model", "BaseModelAgent._build_model") + model(f"{TOP}.__init__")
STEP = agent("BaseModelAgent._async_step", "model_forward") + model(f"{TOP}.forward")


class UnknownModel(chains.ChainTestCase):
    def test_new_tower_with_a_usual_name(self):
        self.assert_label(LOAD + model("OwlVisionModel.__init__"), "vision_weights", "load")
        self.assert_label(STEP + model("OwlVisionModel.forward"), "vision_activations", "serve")
        chain = loader("ModelLoader.export") + exported("OwlModel.model", "OwlVisionModel.model")
        self.assert_label(chain, "vision_weights", "load")

    def test_tower_with_no_telling_name_is_not_given_to_the_language_model(self):
        self.assert_label(LOAD + model("Retina.__init__"), "weights", "load")
        self.assert_label(STEP + model("Retina.forward"), "activations", "serve")
        chain = loader("ModelLoader.export") + exported("OwlModel.model", "Retina.model")
        self.assert_label(chain, "weights", "load")

    def test_tower_beside_turbomind_needs_no_known_name(self):
        self.assert_label(beside("Owl.build_model"), "vision_weights", "load")
        self.assert_label(beside("Owl.forward"), "vision_activations", "serve")
