/* Who held what at many points of a timeline, for a reader who picks one. */
#pragma once

#include "analyzer/measure/snapshot.h"

enum {
    STILL_HOLDERS = 32
};

struct still {
    size_t point; /* in its GPU's track */
    size_t holder_count;
    struct holder holders[STILL_HOLDERS]; /* the largest */
};
typedef LIST(struct still) still_list;

/* Returns a list for each of the survey's GPUs, of up to `limit` stills: of each run of points, the
 * one with most in use. */
still_list *stills_take(const struct survey *survey, const struct timeline *timeline, size_t limit);
