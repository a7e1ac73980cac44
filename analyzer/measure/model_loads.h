/* Where models began to be loaded onto one GPU, up to a moment. */
#pragma once

#include "analyzer/measure/allocation.h"

/* Where a model's weights begin to arrive. */
struct model_load {
    size_t process; /* in the replay's list */
    uint64_t step, time_us;
    uint32_t stack;
};

struct model_loads {
    struct model_load first, second; /* the second repeats the first, which is still there */

    /* Private. */
    struct weights_log *log;
};

void model_loads_see(struct model_loads *loads, const struct allocation *allocation);
