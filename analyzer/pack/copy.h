/* Writes a launch's traces again, in memory. */
#pragma once

#include "analyzer/pack/thinning_plan.h"

struct copy {
    char *bytes; /* to be freed */
    size_t size;
};

/* Returns a copy of each trace: whole if `plans` is NULL. What is wrong with the originals goes
 * into the copies as notes. */
struct copy *copy_launch(struct launch_files *launch, const excerpt_list *plans);
