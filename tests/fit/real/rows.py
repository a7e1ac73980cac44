"""What vLLM logged on real H100s. docs/development/fit.md gives the sources. Sizes are GiB."""

from typing import NamedTuple

SET_C = "--gpu-memory-utilization 0.95 --no-enable-prefix-caching --max-model-len 8192"
TOTAL_GIB = 79.19


class Row(NamedTuple):
    model: str
    weights: float
    peak: float
    cache: float
    tokens: int
    flags: str = ""
    gpus: int = 1
    version: str = "0.19.0"
    usual_flags: str = SET_C
    sets_the_error: bool = False  # so it is not scored, but is made to miss like the others

    @property
    def title(self):
        return f"{self.model} {self.flags}".strip()


# These gave the table of cards its figures, so they are not scored.
CALIBRATING = [
    Row("Llama-3.1-8B", 14.99, 1.89, 58.11, 476016),
    Row("Llama-3.1-8B", 7.51, 1.89, 63.76, 1044688, "-tp 2", 2),
]
# It ran through Python's LLM(), whose default batch is this one.
A1 = "--max-model-len 4096 --max-num-batched-tokens 16384"
SCORED = [
    Row("LLaVA-1.6-7B", 14.0786, 1.97, 55.146, 451744, version="0.10.2", usual_flags=A1),
    Row("Gemma-3-4B", 8.58, 3.89, 62.51, 468144),
    Row("Gemma-3-27B", 51.45, 3.99, 19.53, 36560),
    Row("CodeLlama-7B", 12.56, 0.77, 61.66, 126256),
    Row("Gemma-7B", 15.91, 3.63, 55.44, 129760),
    Row("Gemma-2-2B", 4.9, 3.62, 66.47, 670160),
    Row("Gemma-2-9B", 17.22, 3.65, 54.12, 168880),
    Row("Gemma-2-27B", 50.72, 3.66, 20.59, 58672),
    Row("Granite-3.1-2B", 4.74, 0.75, 69.28, 908048),
    Row("Granite-3.1-8B", 15.25, 0.85, 58.66, 384432),
    Row("Phi-2", 5.19, 0.79, 69.0, 226112, "--dtype float16 --max-model-len 2048"),
    Row("Qwen2.5-7B", 14.25, 2.21, 58.53, 1096000),
    Row("Qwen2.5-7B", 14.25, 2.21, 58.53, 2192000, "--kv-cache-dtype fp8"),
    Row("Qwen2.5-7B", 14.25, 2.21, 58.53, 1096000, "--max-model-len 32768"),
    Row("Qwen2.5-7B fp8", 8.14, 2.21, 64.64, 1210304),
    Row("Qwen2.5-7B w8a8", 8.14, 2.21, 64.64, 1210272),
    Row("Qwen1.5-MoE-A2.7B", 26.67, 2.47, 45.83, 250304),
    Row("Qwen3-30B-A3B", 56.88, 2.68, 15.41, 168288),
    Row("Llama-3.1-8B", 8.49, 1.89, 64.61, 529248, "--quantization fp8"),
    Row("Llama-3.1-8B", 29.98, 2.21, 42.8, 175296, "--dtype float32", sets_the_error=True),
    Row("Llama-3.1-8B w8a8", 8.49, 1.89, 64.6, 529200, "--dtype float16"),
    Row("Llama-3.1-8B w4a16", 5.38, 1.89, 67.71, 554704, "--dtype float16"),
    Row("Llama-3.1-8B", 7.51, 1.1, 66.54, 1075312, "-pp 2", 2),
    Row("Qwen2.5-7B", 7.12, 2.21, 63.84, 2390592, "-tp 2", 2),
    Row("Qwen2.5-7B", 3.55, 2.21, 67.34, 5043280, "-tp 4", 4),
    Row("Qwen2.5-72B", 67.8, 2.29, 3.04, 19920, "-tp 2", 2),
    Row("Llama-3.3-70B fp8", 33.88, 1.96, 37.28, 244304, "-tp 2", 2),
    Row("Mixtral-8x7B", 43.51, 1.21, 28.44, 465936, "-tp 2", 2),
]
