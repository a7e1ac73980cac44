/* LMDeploy: TurboMind and the PyTorch engine. */
#include "analyzer/diagnose/advice.h"

static const struct engine_flag flags[] = {
    {.spellings = "--backend"},
    {.spellings = "--cache-max-entry-count"},
    {.spellings = "--session-len"},
    {.spellings = "--max-prefill-token-num"},
    {.spellings = "--max-batch-size"},
    {.spellings = "--vision-max-batch-size"},
    {.spellings = "--tp"},
    {.spellings = "--dtype"},
    {.spellings = "--quant-policy"},
    {.spellings = "--eager-mode", .is_switch = true},
    {.spellings = "--language-model-only|--disable-vision-encoder", .is_switch = true},
    {0},
};

static bool advise(struct advice *advice)
{
    double images = launch_config_number(advice->evidence->setup, "--vision-max-batch-size");
    if (advice->remedy != SMALLER_IMAGES || images * advice->amount < 1)
        return false;
    advice_flag(advice, "--vision-max-batch-size", format("%d", (int)(images * advice->amount)));
    return ADVISE(advice, "(now %.0f) encodes fewer images at once", images);
}

const struct engine engine_lmdeploy = {
    .name = "LMDeploy",
    .files = "*/lmdeploy/*.py|*/lmdeploy/lib/*",
    .commands = "lmdeploy *|*/lmdeploy serve *|* -m lmdeploy*",
    .package = "lmdeploy",
    .flags = flags,
    .fraction_flag = "--cache-max-entry-count",
    .fraction_base = OF_FREE_AFTER_WEIGHTS,
    .batch_flag = "--max-prefill-token-num",
    .sequences_flag = "--max-batch-size",
    .gpus_flag = "--tp",
    .eager_flag = "--eager-mode",
    .never_trains = true,
    .advise = advise,
};
