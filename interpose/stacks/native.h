/* Takes native stacks with libunwind, and names their frames. Call with none of our locks held. */
#pragma once

#include <stddef.h>

#include "interpose/base/loader.h"

enum {
    NATIVE_MAX_FRAMES = 256
};

struct native_stack {
    void *addresses[NATIVE_MAX_FRAMES + 1]; /* innermost first; a NULL ends them */
    size_t end;
    uint64_t generation; /* an address can change its meaning when a library is unloaded */
};

/* Takes the frames up to, but not including, the first in `stop`. */
void native_capture(struct native_stack *stack, struct span stop);

uint64_t native_fingerprint(const struct native_stack *stack, uint64_t seed);

/* Adds those beyond the outermost hook under the stack `caller`, and returns the result or 0. If
 * `is_thorough`, static functions are named too, from their files' symbol tables. */
uint32_t native_intern(const struct native_stack *stack, uint32_t caller, bool is_thorough);
