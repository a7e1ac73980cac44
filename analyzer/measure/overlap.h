/* The passes that other threads of the process were in the middle of. */
#pragma once

#include "analyzer/measure/stack_roles.h"

enum {
    OVERLAP_THREADS = 64,
    OVERLAP_ENDINGS = 32,
};

struct overlap {
    uint64_t count, held_bytes; /* of those passes, at the end */
    uint64_t pass_bytes;        /* the most that one thread's pass has held */

    /* Private. */
    struct thread_pass {
        uint64_t thread, held_bytes, last_line, first_step, last_step;
    } passes[OVERLAP_THREADS];
    uint64_t endings[OVERLAP_ENDINGS]; /* the lines at which passes have ended */
    size_t ending_count;
};

void overlap_see_pass(struct overlap *overlap, uint64_t thread, uint64_t step);

/* Takes a tensor that `thread` has made or, with a negative sign, freed. */
void overlap_see_change(struct overlap *overlap, uint64_t thread, const struct stack_role *role,
                        uint64_t bytes, int sign, uint64_t step);

/* At the failure, which is on `thread`. */
void overlap_end(struct overlap *overlap, uint64_t thread);
