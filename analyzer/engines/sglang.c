/* SGLang. */
#include "analyzer/engines/engine.h"

static const struct engine_flag flags[] = {
    {.spellings = "--mem-fraction-static"},
    {.spellings = "--max-total-tokens"},
    {.spellings = "--context-length"},
    {.spellings = "--chunked-prefill-size"},
    {.spellings = "--max-running-requests"},
    {.spellings = "--tp-size|--tp|--tensor-parallel-size"},
    {.spellings = "--dp-size|--dp"},
    {.spellings = "--dtype"},
    {.spellings = "--quantization"},
    {.spellings = "--kv-cache-dtype"},
    {.spellings = "--cpu-offload-gb"},
    {.spellings = "--cuda-graph-max-bs|--cuda-graph-max-bs-decode"},
    {.spellings = "--mm-process-config"},
    {.spellings = "--disable-cuda-graph", .is_switch = true},
    {.spellings = "--disable-fast-image-processor", .is_switch = true},
    {.spellings = "--enable-memory-saver", .is_switch = true},
    {0},
};

const struct engine engine_sglang = {
    .name = "SGLang",
    .files = "*/sglang/srt/*",
    .commands = "* -m sglang.*|sglang serve *|*/sglang serve *",
    .package = "sglang",
    .flags = flags,
};
