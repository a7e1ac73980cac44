/* LMDeploy: TurboMind and the PyTorch engine. */
#include "analyzer/engines/engine.h"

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

const struct engine engine_lmdeploy = {
    .name = "LMDeploy",
    .files = "*/lmdeploy/*.py|*/lmdeploy/lib/*",
    .commands = "lmdeploy *|*/lmdeploy serve *|* -m lmdeploy*",
    .package = "lmdeploy",
    .flags = flags,
};
