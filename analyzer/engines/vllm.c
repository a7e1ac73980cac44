/* vLLM. */
#include "analyzer/engines/engine.h"

static const struct engine_flag flags[] = {
    {.spellings = "--gpu-memory-utilization"},
    {.spellings = "--kv-cache-memory-bytes"},
    {.spellings = "--num-gpu-blocks-override"},
    {.spellings = "--max-model-len"},
    {.spellings = "--max-num-seqs"},
    {.spellings = "--max-num-batched-tokens"},
    {.spellings = "--tensor-parallel-size|-tp"},
    {.spellings = "--pipeline-parallel-size|-pp"},
    {.spellings = "--data-parallel-size|-dp"},
    {.spellings = "--dtype"},
    {.spellings = "--quantization|-q"},
    {.spellings = "--kv-cache-dtype"},
    {.spellings = "--cpu-offload-gb"},
    {.spellings = "--limit-mm-per-prompt"},
    {.spellings = "--mm-processor-kwargs"},
    {.spellings = "--media-io-kwargs"},
    {.spellings = "--mm-encoder-tp-mode"},
    {.spellings = "--enforce-eager", .is_switch = true},
    {.spellings = "--skip-mm-profiling", .is_switch = true},
    {.spellings = "--enable-sleep-mode", .is_switch = true},
    {.spellings = "--enable-lora", .is_switch = true},
    {.spellings = "--language-model-only", .is_switch = true},
    {.spellings = "--swap-space"},
    {0},
};

const struct engine engine_vllm = {
    .name = "vLLM",
    .files = "*/vllm/*worker*.py|*/vllm/model_executor/*",
    .commands = "vllm serve *|*/vllm serve *|* -m vllm.*",
    .package = "vllm",
    .flags = flags,
};
