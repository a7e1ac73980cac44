/* The largest holders of a GPU at many steps, for a reader who picks a point of a timeline.
 *
 * Which step was a peak is known only once it is over. So this keeps each holder's sum up to date
 * as a replay goes, and remembers what the sums were at a few bookmarks. */
#pragma once

#include "analyzer/replay/replay.h"

enum {
    SAMPLED_HOLDERS = 32,
    HOLDER_BOOKMARKS = 3, /* for each GPU */
};

struct sampled_holder {
    const struct replay_process *process;
    uint32_t stack;
    enum phase phase;
    uint64_t bytes, count;
};
typedef LIST(struct sampled_holder) holder_sample; /* largest first */

/* Watches the ledgers of a replay that has not begun, for as long as they last. */
struct holder_sampler *holder_sampler_new(struct replay *replay);

/* Moves one of the GPU's bookmarks to the present step. */
void holder_sampler_bookmark(struct holder_sampler *sampler, const struct replay_gpu *gpu,
                             size_t bookmark);

/* The holders as they were at a bookmark, which was last moved at `step`. Returns NULL where that
 * would make a replay slow. */
const holder_sample *holder_sampler_take(struct holder_sampler *sampler,
                                         const struct replay_gpu *gpu, size_t bookmark,
                                         uint64_t step);
