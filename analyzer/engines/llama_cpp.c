/* llama.cpp. */
#include <stdlib.h>
#include <string.h>

#include "analyzer/diagnose/advice.h"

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

enum {
    FIRST_NUMBERED_BUILD = 7000,
    CONTEXT_STEP = 256,
    /* Qwen-VL's encoder: four patches make a token, and the warm-up image has 46 x 46 tokens. */
    PATCHES_A_TOKEN = 4,
    WARM_UP_TOKENS = 46 * 46,
};

/* ggml's pool of scratch memory grows by about half of what a compute buffer does. */
#define WITH_SCRATCH 1.5

/* The libraries carry the build number as 0.0.N. A build from a partial history counts too few. */
static const char *spell_version(const char *version)
{
    if (!text_matches("0.0.*", version))
        return version;
    version += strlen("0.0.");
    return strtol(version, NULL, 10) >= FIRST_NUMBERED_BUILD ? format("b%s", version) : "";
}

/* The libraries have had versions in their names since just after these flags came. */
static bool has_recent_flags(const struct evidence *evidence)
{
    return !evidence->failure ||
           !stack_has_file(evidence->failure->process, evidence->failure->stack,
                           "*/libmtmd.so|*/libllama.so|*/libllava*");
}

static bool shorten_context(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    double cache_bytes = (double)evidence_cache_bytes(evidence),
           tokens = launch_config_number(evidence->setup, "--ctx-size");
    if (tokens < 1 && evidence->model->kv_token_bytes && evidence->gpu_count == 1 &&
        !launch_config_requested(evidence->setup, "--cache-type-k"))
        tokens = cache_bytes / (double)evidence->model->kv_token_bytes;
    double fitting = tokens * (1 - advice->amount / cache_bytes);
    if (!(fitting >= 2 * CONTEXT_STEP))
        return false;
    uint64_t shorter = (uint64_t)fitting / CONTEXT_STEP * CONTEXT_STEP;
    advice_flag(advice, "--ctx-size", format("%llu", (unsigned long long)shorter));
    return ADVISE(advice, "(now %.0f) frees %s; prompts must be shorter", tokens,
                  BYTES((uint64_t)(cache_bytes * (1 - (double)shorter / tokens))));
}

/* The output layer is offloaded too, and weighs about as much as two or three others. */
static bool offload_layers(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    const struct failure *failure = evidence->failure;
    double layers = (double)evidence->model->layers + 1,
           now = launch_config_number(evidence->setup, "--n-gpu-layers");
    double bytes =
        (double)(evidence->gpu->usage.phase_bytes[PHASE_LLM_WEIGHTS] +
                 (failure && failure->label.phase == PHASE_LLM_WEIGHTS ? failure->bytes : 0));
    now = now > 0 && now < layers ? now : layers;
    double fitting = (now + 2) * (1 - advice->amount / bytes) - 2;
    if (!evidence->model->layers || bytes < 1)
        return false;
    advice_flag(advice, "--n-gpu-layers", format("%d", fitting > 0 ? (int)fitting : 0));
    return ADVISE(advice, "(of %.0f) runs the other layers on the CPU, which is much slower",
                  layers);
}

/* The buffer is mostly the attention matrix, or else it grows in step with the warm-up's. */
static bool limit_image(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    double warm_up_bytes =
        (double)evidence->gpu->stages.startup_peak_bytes[PHASE_VISION_ACTIVATIONS];
    double limit = launch_config_number(evidence->setup, "--image-max-tokens"), tokens = limit;
    if (!evidence->failure || evidence->failure->label.stage == STAGE_LOAD ||
        !has_recent_flags(evidence))
        return false;
    if (evidence_is_quadratic(evidence))
        tokens = (double)evidence_matrix_rows(evidence) / PATCHES_A_TOKEN;
    else if (warm_up_bytes > 0 && (limit < 1 || limit > WARM_UP_TOKENS))
        tokens = WARM_UP_TOKENS * (double)evidence->failure->bytes / warm_up_bytes;
    tokens = limit >= 1 && limit < tokens ? limit : tokens;
    advice->amount /= evidence_is_quadratic(evidence) ? 1 : WITH_SCRATCH;
    if (tokens * advice->amount < 64)
        return false;
    advice_flag(advice, "--image-max-tokens",
                format("%llu", (unsigned long long)(tokens * advice->amount) / 16 * 16));
    return ADVISE(advice, "scales larger images down; this one had about %.0f tokens", tokens);
}

/* The vision model loads after this buffer is made. */
static bool shrink_batch(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    double batch = launch_config_number(evidence->setup, "--ubatch-size");
    uint64_t free_bytes = larger(evidence->gpu->free_bytes, 1);
    uint64_t later_bytes = less_by(evidence->model->projector_bytes * 3 / 2,
                                   evidence->gpu->usage.phase_bytes[PHASE_VISION_WEIGHTS] * 3 / 2);
    double share = advice->amount * (double)less_by(free_bytes, later_bytes) / (double)free_bytes;
    uint64_t smaller_batch = (uint64_t)((batch > 0 ? batch : 512) * share) / 32 * 32;
    if (!smaller_batch)
        return false;
    advice_flag(advice, "--ubatch-size", format("%llu", (unsigned long long)smaller_batch));
    return ADVISE(advice, "cuts the compute buffer to %.0f%%; long prompts take longer",
                  100 * share);
}

static bool advise(struct advice *advice)
{
    const struct launch_config *setup = advice->evidence->setup;
    const char *flash = launch_config_requested(setup, "--flash-attn");
    switch (advice->remedy) {
    case SHRINK_CACHE:
        return shorten_context(advice);
    case OFFLOAD_WEIGHTS:
        return offload_layers(advice);
    case SMALLER_IMAGES:
        return limit_image(advice);
    case SMALLER_BATCH:
        return shrink_batch(advice);
    case FLASH_ATTENTION:
        if (!has_recent_flags(advice->evidence) || !flash ||
            !text_matches("off|0|false|disabled", flash))
            return false;
        advice_flag(advice, "--flash-attn", "on");
        return ADVISE(advice, "never builds the matrix");
    case VISION_ON_CPU:
        if (!has_recent_flags(advice->evidence))
            return false;
        advice_flag(advice, "--no-mmproj-offload", NULL);
        return ADVISE(advice, "keeps the vision model on the CPU; images take longer");
    case NARROW_CACHE:
        if (launch_config_requested(setup, "--cache-type-k") || !has_recent_flags(advice->evidence))
            return false;
        advice_flag(advice, "--cache-type-k", "q8_0");
        advice_flag(advice, "--cache-type-v", "q8_0");
        return ADVISE(advice, "nearly halves the cache, at a small cost in quality");
    case LESS_PINNED:
        advice_variable(advice, "GGML_CUDA_NO_PINNED", "1");
        return ADVISE(advice, "uses ordinary host memory; copies are slower");
    default:
        return false;
    }
}

const struct engine engine_llama_cpp = {
    .name = "llama.cpp",
    .files = "*/libllama.so*|*/libmtmd.so*",
    .commands = "llama-*|*/llama-server *|*/llama-cli *|*/llama-mtmd-cli *",
    .package = "libllama",
    .flags = flags,
    .spell_version = spell_version,
    .context_flag = "--ctx-size",
    .never_trains = true,
    .advise = advise,
};
