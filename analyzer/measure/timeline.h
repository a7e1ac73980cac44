/* Each GPU's memory over time, in few enough points to draw. Time is cut into slots, and each slot
 * keeps the moments when most was held and most was in use, and its last. So no peak is lost. */
#pragma once

#include "analyzer/replay/replay.h"

struct point {
    uint64_t time_us, step; /* it holds from then until the next point */
    struct usage usage;
    uint64_t beyond_bytes; /* contexts and other processes, by the last reading */
    enum stage stage;      /* of the last allocation */
};

struct track {
    LIST(struct point) points;

    /* Private. */
    struct point most_held, most_used;
    uint64_t beyond_bytes;
    enum stage stage;
};

struct timeline {
    uint64_t start_us, end_us;
    LIST(struct track) tracks; /* in the order of the replay's GPUs */

    /* Private. */
    struct replay *replay;
    uint64_t slot_us, focus_us;
};

/* Takes over the replay's alarm. Slots shrink towards `focus_us`, unless that is 0. */
void timeline_begin(struct timeline *timeline, struct replay *replay, size_t slots,
                    uint64_t focus_us);

/* Takes each step that names a GPU, with that GPU's usage. */
void timeline_see(struct timeline *timeline, const struct step *step, const struct usage *usage);
void timeline_end(struct timeline *timeline);

/* All three, on a replay of its own. Each of `steps`, which rise to UINT64_MAX, ends a slot. */
struct timeline *timeline_make(struct launch_files *launch, size_t slots, uint64_t focus_us,
                               const uint64_t *steps);

/* Gives `count` equal columns of time: for each, the point with most in use, and the most held. */
struct column {
    const struct point *fullest; /* or NULL */
    uint64_t held_bytes;
};
struct column *timeline_columns(const struct timeline *timeline, size_t gpu, size_t count);
size_t timeline_column_of(const struct timeline *timeline, uint64_t time_us, size_t count);
