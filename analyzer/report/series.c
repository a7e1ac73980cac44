/* Names the series. */
#include "analyzer/report/series.h"

static const struct {
    const char *name, *title;
} the_rest[SERIES_COUNT] = {
    [SERIES_CACHED] = {"cached", "Cached, unused"},
    [SERIES_UNTRACKED] = {"untracked", "CUDA context, others"},
    [SERIES_OTHERS] = {"other_processes", "Other processes"},
    [SERIES_OFF_GPU] = {"oversubscribed", "Not on the GPU"},
    [SERIES_FREE] = {"free", "Free"},
};

const char *series_name(enum series series)
{
    return series < SERIES_CACHED ? phase_names[series] : the_rest[series].name;
}

const char *series_title(enum series series, bool knows_others)
{
    if (series == SERIES_UNTRACKED && knows_others)
        return "CUDA context, kernels";
    return series < SERIES_CACHED ? phase_titles[series] : the_rest[series].title;
}

#define STACKED                                                                                    \
    PHASE_LLM_WEIGHTS, PHASE_VISION_WEIGHTS, PHASE_AUDIO_WEIGHTS, PHASE_WEIGHTS,                   \
        PHASE_OPTIMIZER_STATE, PHASE_GRADIENTS, PHASE_DRAFT_MODEL, PHASE_ADAPTERS, PHASE_KV_CACHE, \
        PHASE_CUDA_GRAPHS, PHASE_COMMUNICATION, PHASE_WORKSPACE, PHASE_UNKNOWN, PHASE_ACTIVATIONS, \
        PHASE_LLM_ACTIVATIONS, PHASE_AUDIO_ACTIVATIONS, PHASE_VISION_ACTIVATIONS
const uint8_t stacking_order[PHASE_COUNT] = {STACKED};
_Static_assert(sizeof(uint8_t[]){STACKED} == PHASE_COUNT, "each phase has a place");
