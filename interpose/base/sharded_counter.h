/* A count that many threads change and few read. Each thread uses one of several cache lines. */
#pragma once

#include <stdatomic.h>

#include "interpose/base/thread.h"

enum {
    SHARD_COUNT = 16
};

struct sharded_counter {
    struct {
        _Alignas(64) _Atomic uint64_t value;
    } shards[SHARD_COUNT];
};

static inline int shard_of_thread(void)
{
    static _Atomic uint8_t next_shard;
    if (!thread.shard)
        thread.shard = 1 + next_shard++ % SHARD_COUNT;
    return thread.shard - 1;
}

static inline void sharded_counter_add(struct sharded_counter *counter, uint64_t change)
{
    counter->shards[shard_of_thread()].value += change;
}

static inline uint64_t sharded_counter_sum(const struct sharded_counter *counter)
{
    uint64_t sum = 0;
    for (int i = 0; i < SHARD_COUNT; i++)
        sum += counter->shards[i].value;
    return sum;
}
