/* Tells code objects apart without reading them. Safe from any thread, with no GIL.
 *
 * A code object's address identifies it, until it is freed and another takes its place. Reading its
 * names each time would double the cache misses of a walk. So the code type's destructor is
 * wrapped, and only code at an address that may have been reused is told by its names. Of other
 * code, a small table remembers whether it is a method. */
#pragma once

#include "interpose/stacks/python/objects.h"

void code_watch_set_up(const struct interpreter *in);

/* Call before a fingerprint of these frames is remembered. */
void code_watch_frames(const struct interpreter *in, const void *top);

/* Changes whenever code is freed. It is 0 if another tool has put its own destructor there. */
uint64_t code_watch_epoch(const struct interpreter *in);

struct code_identity {
    uint64_t hash; /* 0 if the address is enough */
    bool has_self;
};

/* Of the code that one of this thread's frames is running. */
struct code_identity code_watch_identify(const struct interpreter *in, const void *frame,
                                         bool has_epoch);
