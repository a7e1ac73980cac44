/* Replays a list of needs under an edit, for the most that they would hold at once. */
#pragma once

#include "analyzer/diagnose/forecast/needs.h"

/* Zeroed, it changes nothing. A cut is the share that is taken away. */
struct edit {
    uint64_t freed_bytes; /* elsewhere on the GPU */
    double item_cut;      /* of each item's pixels, tokens or samples */
    double batch_cut;     /* of the items */
    double kind_cuts[NEED_KIND_COUNT];
    bool stops_saving; /* autograd is off, or layers are computed again */
    double
        growth; /* for a cautious answer: by how much those that may follow the input do; else 0 */
};

struct peak {
    uint64_t bytes;
    uint64_t largest_bytes;               /* of one that follows the input */
    uint64_t kind_bytes[NEED_KIND_COUNT]; /* each kind's own peak */
    uint64_t phase_bytes[PHASE_COUNT];    /* each phase's, of what follows the input */
};

struct peak what_if(need_list needs, const struct edit *edit);
