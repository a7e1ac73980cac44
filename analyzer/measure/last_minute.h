/* The extremes of one GPU over the last minute, so that a spike is seen after it is over. */
#pragma once

#include "analyzer/measure/room.h"

enum {
    MINUTE_SECONDS = 60
};

struct extremes {
    uint64_t phase_bytes[PHASE_COUNT]; /* each phase's own peak */
    struct room room;                  /* the least */
};

/* Begin with it zeroed. */
struct last_minute {
    uint64_t pinned_bytes; /* of the cache, as it stays between passes */
    uint64_t start_up_us;  /* of the latest allocation of a start-up, or 0 */

    /* Private. */
    struct second {
        uint64_t number;
        struct extremes extremes;
    } seconds[MINUTE_SECONDS + 1], *now;
    uint64_t busy_us, pinned_us;
};

/* Takes each step that names the GPU, after `gauge` has. */
void last_minute_see(struct last_minute *minute, const struct gauge *gauge,
                     const struct step *step);

/* Says that the GPU has stayed as it is until `time_us`. Call it before a step that comes in
 * another second than the last call, or after a pause; it returns when that is. */
uint64_t last_minute_pass(struct last_minute *minute, const struct gauge *gauge,
                          struct replay_gpu *gpu, uint64_t time_us);

struct extremes last_minute_extremes(const struct last_minute *minute);
