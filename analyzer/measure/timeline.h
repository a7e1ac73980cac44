/* Each GPU's memory over time, in few enough points to draw. Time is cut into slots, and each slot
 * keeps the steps when most was held and most was in use, and its last. So no peak is lost. */
#pragma once

#include "analyzer/measure/gauge.h"
#include "analyzer/measure/holder_samples.h"

struct point {
    uint64_t time_us, step; /* it holds from then until the next point */
    struct usage usage;
    struct gauge gauge;
    const holder_sample *holders; /* or NULL */
};

struct track {
    LIST(struct point) points;

    /* Private. */
    struct point most_held, most_used;
    struct gauge gauge;
};

struct timeline_plan {
    size_t slots;
    uint64_t focus_us;      /* slots shrink towards this time, unless it is 0 */
    uint64_t close_up_step; /* the step at that time, if what led up to it needs detail; or 0 */
    LIST(uint64_t) ends;    /* each of these steps ends a slot; in any order */
    size_t gpu_count;       /* it has at least as many tracks */
    bool samples_holders;
};

struct timeline {
    uint64_t start_us, end_us;
    LIST(struct track) tracks; /* in the order of the replay's GPUs */

    /* Private. */
    struct timeline_plan plan;
    uint64_t slot_us;
    struct holder_sampler *sampler;
};

struct observer timeline_observer(struct timeline *timeline, struct timeline_plan plan);

/* The same timeline in at most about as many slots. */
const struct timeline *timeline_coarsen(const struct timeline *timeline, size_t slots);

/* Gives `count` equal columns of time: for each, the point with most in use, and the most held. */
struct column {
    const struct point *fullest; /* or NULL */
    uint64_t held_bytes;
};
struct column *timeline_columns(const struct timeline *timeline, size_t gpu, size_t count);
size_t timeline_column_of(const struct timeline *timeline, uint64_t time_us, size_t count);

/* Cuts a track's points into at most `limit` groups, and gives each one's point with most in use,
 * if that has holders. */
typedef LIST(const struct point *) point_list;
point_list track_sampled_points(const struct track *track, size_t limit);

/* Each point's time since `start_us`, for drawing. Points that share a time are spread, in their
 * order, over up to a millisecond after it. A spike within one tick would otherwise have no width.
 */
double *track_spread_times_us(const struct track *track, uint64_t start_us);

bool track_has_phase(const struct track *track, enum phase phase);
