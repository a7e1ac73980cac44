/* Chooses the excerpts of a launch that a smaller copy keeps. */
#pragma once

#include "analyzer/report/postmortem.h"

struct excerpt {
    uint64_t last_step;
    bool is_kept;
    bool ends_in_state; /* of all that is live: what follows is kept, or it is a checkpoint */

    /* Private. */
    uint64_t records, state_bytes;
    uint8_t worth;
};

/* One process's, in order. The last one goes on to its end. */
typedef LIST(struct excerpt) excerpt_list;

/* Returns a list for each process. `record_bytes` is what a record is expected to take. What the
 * post-mortem rests on is kept even beyond `budget_bytes`. */
excerpt_list *plan_make(const struct postmortem *report, double record_bytes,
                        uint64_t budget_bytes);
