/* Ollama, whose settings are variables of its server. */
#include "analyzer/diagnose/advice.h"

static const struct engine_flag flags[] = {
    {.spellings = "OLLAMA_CONTEXT_LENGTH", .variable = "OLLAMA_CONTEXT_LENGTH"},
    {.spellings = "OLLAMA_NUM_PARALLEL", .variable = "OLLAMA_NUM_PARALLEL"},
    {.spellings = "OLLAMA_KV_CACHE_TYPE", .variable = "OLLAMA_KV_CACHE_TYPE"},
    {.spellings = "OLLAMA_FLASH_ATTENTION", .variable = "OLLAMA_FLASH_ATTENTION"},
    {.spellings = "OLLAMA_GPU_OVERHEAD", .variable = "OLLAMA_GPU_OVERHEAD"},
    {0},
};

static bool advise(struct advice *advice)
{
    const struct launch_config *setup = advice->evidence->setup;
    double tokens = launch_config_number(setup, "OLLAMA_CONTEXT_LENGTH");
    double share = 1 - advice->amount / (double)evidence_cache_bytes(advice->evidence);
    switch (advice->remedy) {
    case FLASH_ATTENTION:
        advice_variable(advice, "OLLAMA_FLASH_ATTENTION", "1");
        return ADVISE(advice, "in the environment of `ollama serve` avoids the matrix");
    case SHRINK_CACHE:
        if (!(tokens * share >= 512))
            return false;
        advice_variable(advice, "OLLAMA_CONTEXT_LENGTH",
                        format("%llu", (unsigned long long)(tokens * share) / 256 * 256));
        return ADVISE(advice, "(now %.0f) frees %s; a request's own num_ctx overrides it", tokens,
                      BYTES((uint64_t)advice->amount));
    case OFFLOAD_WEIGHTS:
    case VISION_ON_CPU:
        advice_variable(
            advice, "OLLAMA_GPU_OVERHEAD",
            format("%.0f", advice->amount + launch_config_number(setup, "OLLAMA_GPU_OVERHEAD")));
        return ADVISE(advice, "leaves %s more free, and runs more layers on the CPU",
                      BYTES((uint64_t)advice->amount));
    default:
        return false;
    }
}

const struct engine engine_ollama = {
    .name = "Ollama",
    .files = "*/lib/ollama/*|*/ollama",
    .commands = "ollama serve*|*/ollama serve*",
    .flags = flags,
    .never_trains = true,
    .advise = advise,
};
