/* Follows a process to its failure, for what that pass was given and the largest of its kind that
 * had succeeded. The engine's own word counts first, and else the shapes of a pass's arguments. */
#pragma once

#include "analyzer/measure/pass_input.h"

struct inputs {
    struct pass_input failed; /* as observed in the engine, if it was */
    bool has_gap;             /* events are missing, and the largest pass may be among them */

    /* Private. */
    struct pass_input earlier;            /* likewise: the largest of its kind */
    struct pass_input told, told_earlier; /* those two, of a failure that is yet to come */
    uint64_t told_thread;
    struct pass_input now[INPUT_TEXT + 1], largest[INPUT_TEXT + 1]; /* by arguments, and by kind */
};

void inputs_see_record(struct inputs *inputs, const struct step *step);
void inputs_see_failure(struct inputs *inputs, const struct step *step);

/* After rounds_see. */
void inputs_see_allocation(struct inputs *inputs, const struct rounds *rounds,
                           const struct allocation *allocation);

/* The input that `phase` was working on. */
struct pass_input inputs_failed(const struct inputs *inputs, const struct round *round,
                                const struct catalog *catalog, enum phase phase);

/* Of no kind if there was none since start-up, or if that is not known. */
struct pass_input inputs_largest(const struct inputs *inputs, const struct pass_input *failed);
