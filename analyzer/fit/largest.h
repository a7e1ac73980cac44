/* Finds the largest image or video that a running server takes with its error to spare. */
#pragma once

#include "analyzer/fit/margin.h"

struct largest {
    struct pass_input input; /* of no kind if not even the smallest would do */
    struct margin margin;    /* with that input */
    enum largest_limit {
        LIMIT_MEMORY,
        LIMIT_CAP,     /* the engine scales down what is larger */
        LIMIT_SCALE,   /* it makes as many tokens of every size */
        LIMIT_REFUSAL, /* it does not take what is larger */
        LIMIT_SEARCH,  /* nothing larger can be sent */
    } limit;
    const char *complaint;     /* for LIMIT_REFUSAL */
    struct postmortem *report; /* of the run so far, just after that input */
};

/* An image keeps the proportions of `shape`, and its count; a video keeps the size of its frames.
 * The search may end the server. */
struct largest largest_find(struct dry_run *run, struct pass_input shape);
