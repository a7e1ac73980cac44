/* Counts the tensors of a module or an optimiser: their sizes, and never their contents.
 *
 * The object may be gone. Nothing is recorded of one that is too large to count in a set number of
 * system calls, or that holds a tensor of an unknown kind. */
#pragma once

#include "interpose/stacks/python/objects.h"

enum {
    CENSUS_MAX_PARTS = 12
};

/* The types of the modules that are at work within the one that is counted, innermost first. */
struct census_parts {
    const void *types[CENSUS_MAX_PARTS];
    int count;
};

void census_record_module(const struct interpreter *in, uintptr_t module,
                          const struct census_parts *parts);

/* The bytes of its parameters that require a gradient, or 0. */
uint64_t census_optimized_bytes(const struct interpreter *in, uintptr_t optimizer);
