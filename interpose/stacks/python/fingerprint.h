/* Tells Python stacks apart without naming their frames. Safe from any thread, with no GIL. One
 * stack may have several fingerprints. Call code_watch_frames before remembering one. */
#pragma once

#include "interpose/stacks/python/objects.h"

uint64_t fingerprint_frames(const struct interpreter *in, const void *top, uint64_t seed);
