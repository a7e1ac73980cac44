"""The rules on call chains that no installed engine makes: newer llama.cpp's, and Ollama's."""

import os
import subprocess

from tests.support import SIM, TracedTestCase

PROLOGUE = """
int cudaMalloc(void **, unsigned long);
static int call0(void) { void *block; return cudaMalloc(&block, 2 << 20); }
"""
ALLOCATE_TENSORS = "ggml_backend_alloc_ctx_tensors_from_buft"


def symbol(name):
    """`Class::method` as a C++ compiler spells it, or a C name as it is."""
    parts = name.split("::")
    return f"_ZN{''.join(f'{len(part)}{part}' for part in parts)}Ev" if parts[1:] else name


def from_go(function):
    """Go's frames are hidden. The outermost in sight is the wrapper that cgo wrote for the call."""
    return [f"_cgo_0123456789ab_Cfunc_{function}", function]


class ChainTestCase(TracedTestCase):
    def assert_phase(self, chain, phase):
        """Allocates a page from within functions with the names of `chain`, outermost first."""
        source = PROLOGUE
        for depth, name in enumerate(reversed(chain), 1):
            source += f'int call{depth}(void) __asm__("{symbol(name)}");\n'
            source += f"int call{depth}(void) {{ return call{depth - 1}(); }}\n"
        source += f"int main(void) {{ return call{len(chain)}(); }}\n"
        program = self.scratch() / "chain"
        compiler = os.environ.get("CC", "cc").split()
        options = ["-O0", "-o", program, SIM / "libcudart.so.13", "-xc", "-"]
        subprocess.run(
            [*compiler, "-Wl,--no-as-needed", *options], input=source.encode(), check=True
        )
        (device,) = self.trace(program).report()["devices"]
        self.assertEqual([holder["phase"] for holder in device["holders"]], [phase])


class NewerLlamaServer(ChainTestCase):
    """Ollama's runner since 0.30."""

    LOAD = ["llama_model_load_from_file", "llama_model_base::load_tensors", ALLOCATE_TENSORS]
    GROW = "ggml_backend_sched_alloc_graph"

    def test_llm_weights(self):
        self.assert_phase(self.LOAD, "llm_weights")

    def test_sliding_window_cache(self):
        chain = ["llama_init_from_model", "llama_model::create_memory", ALLOCATE_TENSORS]
        self.assert_phase(chain, "kv_cache")

    def test_a_batch_of_images(self):
        self.assert_phase(["mtmd_batch_encode", "clip_encode", self.GROW], "vision_activations")

    def test_decoding_an_images_embeddings_is_the_llms_work(self):
        chain = ["mtmd_helper_decode_image_chunk", "llama_context::decode", self.GROW]
        self.assert_phase(chain, "llm_activations")

    def test_draft_model(self):
        self.assert_phase(["common_speculative_init_from_params", *self.LOAD], "draft_model")

    def test_adapter(self):
        self.assert_phase(["llama_adapter_lora_init", ALLOCATE_TENSORS], "adapters")


class GoRunner(ChainTestCase):
    """Ollama's own runner before 0.30, in a build that has kept its symbols."""

    def test_both_towers_share_a_buffer(self):
        self.assert_phase(from_go(ALLOCATE_TENSORS), "weights")

    def test_a_layers_own_buffer_is_kv_cache(self):
        self.assert_phase(from_go("ggml_backend_buft_alloc_buffer"), "kv_cache")

    def test_compute_buffer(self):
        self.assert_phase(from_go("ggml_backend_sched_reserve"), "activations")

    def test_llama_cpp_called_from_go_keeps_its_phases(self):
        chain = [*from_go("llama_model_load_from_file"), ALLOCATE_TENSORS]
        self.assert_phase([*chain, "ggml_backend_buft_alloc_buffer"], "llm_weights")
