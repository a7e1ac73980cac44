/* llama.cpp. */
#include "analyzer/engines/engine.h"

static const struct engine_flag flags[] = {
    {.spellings = "--ctx-size|-c", .variable = "LLAMA_ARG_CTX_SIZE"},
    {.spellings = "--n-gpu-layers|--gpu-layers|-ngl", .variable = "LLAMA_ARG_N_GPU_LAYERS"},
    {.spellings = "--batch-size|-b", .variable = "LLAMA_ARG_BATCH"},
    {.spellings = "--ubatch-size|-ub", .variable = "LLAMA_ARG_UBATCH"},
    {.spellings = "--parallel|-np"},
    {.spellings = "--cache-type-k|-ctk"},
    {.spellings = "--cache-type-v|-ctv"},
    {.spellings = "--flash-attn|-fa"},
    {.spellings = "--fit|-fit"},
    {.spellings = "--fit-target|-fitt"},
    {.spellings = "--image-max-tokens"},
    {.spellings = "--tensor-split|-ts"},
    {.spellings = "--split-mode|-sm"},
    {.spellings = "--no-kv-offload|-nkvo", .is_switch = true},
    {.spellings = "--no-mmproj-offload", .is_switch = true},
    {0},
};

const struct engine engine_llama_cpp = {
    .name = "llama.cpp",
    .files = "*/libllama.so*|*/libmtmd.so*",
    .commands = "llama-*|*/llama-server *|*/llama-cli *|*/llama-mtmd-cli *",
    .package = "libllama",
    .flags = flags,
};
