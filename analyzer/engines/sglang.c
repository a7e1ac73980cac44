/* SGLang. */
#include "analyzer/diagnose/advice.h"

static const struct engine_flag flags[] = {
    {.spellings = "--mem-fraction-static"},
    {.spellings = "--max-total-tokens"},
    {.spellings = "--context-length"},
    {.spellings = "--chunked-prefill-size"},
    {.spellings = "--max-running-requests"},
    {.spellings = "--tp-size|--tp|--tensor-parallel-size"},
    {.spellings = "--pp-size|--pipeline-parallel-size"},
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

static bool advise(struct advice *advice)
{
    switch (advice->remedy) {
    case PREPROCESS_ON_CPU:
        advice_flag(advice, "--disable-fast-image-processor", NULL);
        return ADVISE(advice, "prepares images on the CPU, which is slower");
    case HALF_WIDTH:
        advice_flag(advice, "--dtype", "bfloat16");
        return ADVISE(advice, "halves the weights");
    default:
        return false;
    }
}

const struct engine engine_sglang = {
    .name = "SGLang",
    .files = "*/sglang/srt/*",
    .commands = "* -m sglang.*|sglang serve *|*/sglang serve *",
    .package = "sglang",
    .flags = flags,
    .fraction_flag = "--mem-fraction-static",
    .fraction_base = OF_FREE_BEFORE_WEIGHTS,
    .sizing_functions = "_profile_available_bytes|profile_max_num_token",
    .batch_flag = "--chunked-prefill-size",
    .sequences_flag = "--max-running-requests",
    .gpus_flag = "--tp-size",
    .pipeline_flag = "--pp-size",
    .offload_flag = "--cpu-offload-gb",
    .eager_flag = "--disable-cuda-graph",
    .never_trains = true,
    .advise = advise,
};
