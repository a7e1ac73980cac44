"""Writes the GGUF file of a language model with Llama's or Qwen2's layers, without weights."""

from typing import NamedTuple

from tests.engines.llama_cpp import gguf
from tests.engines.llama_cpp.gguf import F32, Q4_0

SPECIAL_TOKENS = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>"]
NORMAL, CONTROL = 1, 3


def _tokenizer(vocabulary):
    """One token for each byte, as GPT-2 spells them; the special ones; and filler."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [chr(code) for code in (*printable, *range(256, 512 - len(printable)))]
    tokens += SPECIAL_TOKENS
    tokens += [f"t{index}" for index in range(vocabulary - len(tokens))]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [CONTROL if t in SPECIAL_TOKENS else NORMAL for t in tokens],
        "tokenizer.ggml.merges": ["t 0"],
        "tokenizer.ggml.eos_token_id": tokens.index("<|im_end|>"),
        "tokenizer.chat_template": "chatml",
    }


class Llm(NamedTuple):
    architecture: str
    layers: int
    hidden: int
    mlp: int
    heads: int
    kv_heads: int
    vocabulary: int
    context: int
    kind: int = Q4_0

    @property
    def kv_width(self):
        return self.hidden // self.heads * self.kv_heads

    def tensors(self):
        hidden, kind = self.hidden, self.kind
        tensors = {
            "token_embd.weight": (kind, (hidden, self.vocabulary)),
            "output_norm.weight": (F32, (hidden,)),
            "output.weight": (kind, (hidden, self.vocabulary)),
        }
        for block in (f"blk.{index}" for index in range(self.layers)):
            for part, width in {"q": hidden, "k": self.kv_width, "v": self.kv_width}.items():
                tensors[f"{block}.attn_{part}.weight"] = kind, (hidden, width)
                if self.architecture != "llama":
                    tensors[f"{block}.attn_{part}.bias"] = F32, (width,)
            tensors |= {
                f"{block}.attn_output.weight": (kind, (hidden, hidden)),
                f"{block}.attn_norm.weight": (F32, (hidden,)),
                f"{block}.ffn_norm.weight": (F32, (hidden,)),
                f"{block}.ffn_gate.weight": (kind, (hidden, self.mlp)),
                f"{block}.ffn_up.weight": (kind, (hidden, self.mlp)),
                f"{block}.ffn_down.weight": (kind, (self.mlp, hidden)),
            }
        return tensors

    def write(self, path):
        own = {
            "block_count": self.layers,
            "context_length": self.context,
            "embedding_length": self.hidden,
            "feed_forward_length": self.mlp,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.kv_heads,
            "attention.layer_norm_rms_epsilon": 1e-6,
            "rope.freq_base": 1e6,
        }
        if self.architecture == "qwen2vl":
            own["rope.dimension_sections"] = [16, 24, 24, 0]
        metadata = {"general.architecture": self.architecture}
        metadata |= {f"{self.architecture}.{key}": value for key, value in own.items()}
        gguf.write(path, metadata | _tokenizer(self.vocabulary), self.tensors())


LLAMA_3_1_8B = Llm("llama", 32, 4096, 14336, 32, 8, 128256, 131072)
QWEN2_5_14B = Llm("qwen2", 48, 5120, 13824, 40, 8, 152064, 131072)
