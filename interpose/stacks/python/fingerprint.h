/* Tells Python stacks apart without naming their frames. Safe from any thread, with no GIL.
 *
 * A code object's address identifies it, until it is freed and another takes its place. Reading its
 * names each time would double the cache misses of a walk. So the code type's destructor is
 * wrapped, and only code at an address that may have been reused is told by its names. Of other
 * code, a small table remembers whether it is a method. */
#pragma once

#include "interpose/stacks/python/objects.h"

void fingerprint_set_up(const struct interpreter *in);

/* Call before a fingerprint of these frames is remembered. */
void fingerprint_watch_frames(const struct interpreter *in, const void *top);

uint64_t fingerprint_frames(const struct interpreter *in, const void *top, uint64_t seed);
