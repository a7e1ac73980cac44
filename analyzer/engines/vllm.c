/* vLLM. */
#include <stdlib.h>
#include <string.h>

#include "analyzer/diagnose/advice.h"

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

/* The profile run uses the largest image that the processor allows, so its size is known. */
static bool limit_pixels(struct advice *advice)
{
    const struct evidence *evidence = advice->evidence;
    const char *options = launch_config_requested(evidence->setup, "--mm-processor-kwargs");
    const char *asked = options ? strstr(options, "max_pixels") : NULL;
    double pixels = asked ? strtod(asked + strcspn(asked, "0123456789"), NULL)
                          : (double)evidence->model->max_pixels;
    bool is_profile = !evidence->failure || evidence->failure->label.stage == STAGE_PROFILE;
    if (!is_profile || pixels < 1 || pixels > 1e12 || !text_matches("qwen*", evidence->model->type))
        return false;
    uint64_t limit = (uint64_t)(pixels * advice->amount);
    if (limit < 128 * 128)
        return false;
    advice_flag(advice, "--mm-processor-kwargs",
                format("{\"max_pixels\": %llu}", (unsigned long long)limit));
    if (!launch_config_requested(evidence->setup, "--limit-mm-per-prompt"))
        advice_flag(advice, "--limit-mm-per-prompt",
                    version_is_from(evidence->setup->version, 0, 9) || !*evidence->setup->version
                        ? "{\"video\": 0}"
                        : "video=0");
    return ADVISE(advice, "(now %.0f pixels) scales larger images down, to %.0f%% of the area%s",
                  pixels, 100 * advice->amount,
                  launch_config_requested(evidence->setup, "--limit-mm-per-prompt")
                      ? ""
                      : "; video, which the profile run also tries, is turned off");
}

static bool advise(struct advice *advice)
{
    const struct launch_config *setup = advice->evidence->setup;
    double fixed_bytes = launch_config_number(setup, "--kv-cache-memory-bytes");
    switch (advice->remedy) {
    case SHRINK_CACHE:
        if (fixed_bytes <= advice->amount)
            return false;
        advice_flag(advice, "--kv-cache-memory-bytes",
                    format("%.0f", fixed_bytes - advice->amount));
        advice_fit_context(advice, (uint64_t)(fixed_bytes - advice->amount));
        return ADVISE(advice, "frees %s; the KV cache shrinks by %.0f%%",
                      BYTES((uint64_t)advice->amount), 100 * advice->amount / fixed_bytes);
    case SMALLER_IMAGES:
        return limit_pixels(advice);
    case HALF_WIDTH:
        advice_flag(advice, "--dtype", "bfloat16");
        return ADVISE(advice, "halves the weights");
    default:
        return false;
    }
}

const struct engine engine_vllm = {
    .name = "vLLM",
    .files = "*/vllm/*worker*.py|*/vllm/model_executor/*",
    .commands = "vllm serve *|*/vllm serve *|* -m vllm.*|* --gpu-memory-utilization*",
    .package = "vllm",
    .flags = flags,
    .fraction_flag = "--gpu-memory-utilization",
    .fraction_base = OF_TOTAL,
    .context_flag = "--max-model-len",
    .batch_flag = "--max-num-batched-tokens",
    .sequences_flag = "--max-num-seqs",
    .gpus_flag = "--tensor-parallel-size",
    .pipeline_flag = "--pipeline-parallel-size",
    .offload_flag = "--cpu-offload-gb",
    .eager_flag = "--enforce-eager",
    .reserve_bytes = 512 * MIB,
    .never_trains = true,
    .advise = advise,
};
