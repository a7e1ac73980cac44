/* What a pass could get of a GPU, before any cap of the engine's: free memory and reusable cache.
 */
#pragma once

#include "analyzer/measure/gauge.h"

struct room {
    uint64_t spare_bytes;
    uint64_t taken_bytes; /* what the launch has in use, with the cache that this pins */
};

/* A pass pins the segments that it works in, and can use the rest of them. So at most
 * `pinned_bytes`, which is what stays pinned between passes, counts as lost. */
static inline struct room room_of(const struct usage *usage, uint64_t pinned_bytes,
                                  uint64_t beyond_bytes, uint64_t total_bytes)
{
    uint64_t taken_bytes = usage_in_use(usage) + smaller(usage->pinned_bytes, pinned_bytes);
    return (struct room){less_by(total_bytes, taken_bytes + beyond_bytes), taken_bytes};
}

static inline struct room room_tighter(struct room one, struct room other)
{
    return (struct room){smaller(one.spare_bytes, other.spare_bytes),
                         larger(one.taken_bytes, other.taken_bytes)};
}
