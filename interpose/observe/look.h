/* Goes through a stack of frames, and gathers what the places among them yield. It runs no Python
 * code, needs no GIL, and makes and keeps no object. */
#pragma once

#include "common/engines/places.h"
#include "interpose/observe/values.h"

/* One of the three says which frames. */
struct look {
    const struct interpreter *in;
    const void *frame;        /* the calling thread's innermost */
    const void *thread_state; /* of any thread, which may have ended */
    const void *traceback;
    unsigned uses;   /* only places with one of these count */
    unsigned yields; /* a bit for each */
};

/* Returns a new object, as evaluate_place fills it, or NULL. Inner frames come first. All is read
 * twice, and what another thread changed meanwhile is left out. */
json_t *look_take(struct look look);
