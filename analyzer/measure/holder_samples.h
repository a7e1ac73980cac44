/* Who held what at many points of a timeline, for a reader who picks one. */
#pragma once

#include "analyzer/measure/snapshot.h"

enum {
    SAMPLE_HOLDERS = 32
};

struct holder_sample {
    size_t point; /* in its GPU's track */
    size_t holder_count;
    struct holder holders[SAMPLE_HOLDERS]; /* the largest */
};
typedef LIST(struct holder_sample) holder_sample_list;

/* Returns a list for each of the summary's GPUs, of up to `limit` samples: of each run of points,
 * the one with most in use. */
holder_sample_list *holder_samples_take(const struct launch_summary *summary,
                                        const struct timeline *timeline, size_t limit);
