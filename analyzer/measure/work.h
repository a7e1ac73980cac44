/* What the process that failed was doing on that GPU, and what it had done before. */
#pragma once

#include "analyzer/measure/failures.h"
#include "analyzer/measure/model_loads.h"
#include "analyzer/measure/rounds.h"

/* What one stack still holds from before the current round, other than weights. */
struct kept {
    uint32_t stack;
    struct label label;
    uint64_t bytes, count, stranded_bytes;
    uint64_t first_step, last_step, first_us, last_us;
    uint64_t least_bytes, most_bytes; /* of one */
    uint64_t rounds;                  /* how many it has allocations from, or has grown in */
    bool is_levelled;                 /* it has stopped rising, as a bounded cache does */
    bool is_set_up;  /* one tight loop made it, before the work that failed or of assorted sizes */
    bool is_regrown; /* it is one tensor, which is replaced by ever larger ones */
};

struct work {
    const struct failure *failure;
    struct rounds rounds; /* the current one ends with the failed request, unless: */
    bool is_loading, is_setting_aside;
    struct model_loads loads;
    LIST(struct kept) kept;   /* largest first */
    uint64_t set_aside_count; /* of the process's allocations like the failed one */
    uint32_t optimizer;       /* a string: the class of one that the program has; or 0 */
    uint64_t start_us;        /* of the round, the load or the cache that was interrupted */

    /* Private. */
    struct replay_process *process;
    struct stack_growth *growth; /* by stack */
    bool is_after_failure, has_set_aside;
};

/* For a repeat of the replay in which `failure` was found. */
struct observer work_observer(struct work *work, const struct failure *failure);
