/* The kinds of memory that add up to a GPU: the phases, and then the rest. */
#pragma once

#include "common/format/phase.h"

/* People are shown no row for less. */
enum {
    LEAST_ROW_BYTES = 1 << 20
};

enum series {
    SERIES_CACHED = PHASE_COUNT,
    SERIES_UNTRACKED,
    SERIES_OTHERS,
    SERIES_OFF_GPU,
    SERIES_FREE,
    SERIES_COUNT
};

const char *series_name(enum series series);

/* Untracked memory includes other processes, unless those are known. */
const char *series_title(enum series series, bool knows_others);

/* From the bottom of a chart: what lasts longest comes first. */
extern const uint8_t stacking_order[PHASE_COUNT];
