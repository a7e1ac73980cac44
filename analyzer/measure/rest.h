/* A GPU between passes, after its last one: what stays in use, and what the passes were. */
#pragma once

#include "analyzer/measure/gpu_summary.h"
#include "analyzer/measure/work.h"

struct rest {
    const struct gpu_summary *gpu;
    struct usage usage; /* before the program let go of its model, as it does on its way out */
    struct work work;   /* up to the last allocation, which stands where a failure would */
    bool is_mid_pass;   /* the last round is unfinished. Its bytes are not in `usage` */

    /* Private. */
    struct failure last;
    struct replay_process *process;
    bool has_let_go;
};

/* For a repeat of the replay that `gpu` is from. It must have a last allocation. */
void rest_observe(struct rest *rest, const struct gpu_summary *gpu, observer_list *observers);

/* The largest holder that was still growing from pass to pass, or NULL. A bounded cache that has
 * yet to fill looks the same. */
const struct kept *rest_rising(const struct rest *rest);
