/* The colour of each kind of memory, in a terminal and on a page, light or dark. The commonest
 * phases have Okabe and Ito's colours, which colour-blind readers can tell apart. */
#pragma once

#include "analyzer/report/series.h"

/* 0xRRGGBB. */
static const uint32_t palette[SERIES_COUNT] = {
    [PHASE_UNKNOWN] = 0x8c6d5a,           [PHASE_VISION_WEIGHTS] = 0xe69f00,
    [PHASE_LLM_WEIGHTS] = 0x0072b2,       [PHASE_WEIGHTS] = 0x5a4fb5,
    [PHASE_KV_CACHE] = 0x009e73,          [PHASE_VISION_ACTIVATIONS] = 0xd55e00,
    [PHASE_LLM_ACTIVATIONS] = 0x56b4e9,   [PHASE_ACTIVATIONS] = 0xcc79a7,
    [PHASE_CUDA_GRAPHS] = 0xf0e442,       [PHASE_COMMUNICATION] = 0x882255,
    [PHASE_WORKSPACE] = 0x666611,         [PHASE_ADAPTERS] = 0x99ddcc,
    [PHASE_DRAFT_MODEL] = 0xddcc77,       [PHASE_AUDIO_WEIGHTS] = 0xaa4499,
    [PHASE_AUDIO_ACTIVATIONS] = 0xee99aa, [PHASE_GRADIENTS] = 0x44aa99,
    [PHASE_OPTIMIZER_STATE] = 0x997700,   [SERIES_CACHED] = 0xb4b8bf,
    [SERIES_UNTRACKED] = 0x72777f,        [SERIES_OTHERS] = 0x4d5159,
    [SERIES_OFF_GPU] = 0x949494,          [SERIES_FREE] = 0x949494,
};
