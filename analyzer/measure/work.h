/* What the process that failed was doing on that GPU, and what it had done before. */
#pragma once

#include "analyzer/measure/casts.h"
#include "analyzer/measure/inputs.h"
#include "analyzer/measure/kept.h"
#include "analyzer/measure/model_loads.h"
#include "analyzer/measure/overlap.h"

struct work {
    const struct failure *failure;
    struct rounds rounds; /* the current one ends with the failed request, unless: */
    bool is_loading, is_setting_aside;
    struct model_loads loads;
    struct inputs inputs;
    struct overlap overlap;
    kept_list kept;             /* largest first */
    uint64_t set_aside_count;   /* of the process's allocations like the failed one */
    uint32_t optimizer;         /* a string: the class of one that the program has; or 0 */
    uint64_t optimized_bytes;   /* of the parameters that it trains; or 0 */
    struct module_count module; /* the outermost in the failure's stack, or else the last to have
                                   run with autograd on; or zeros */
    uint64_t start_us;          /* of the round, the load or the cache that was interrupted */

    /* Private. */
    struct replay_process *process;
    struct growth *growth;
    struct casts casts;
    bool is_after_failure, has_set_aside;
};

/* For a repeat of the replay in which `failure` was found. */
struct observer work_observer(struct work *work, const struct failure *failure);
