/* A count that many threads change and few read. Each thread uses one of several cache lines. */
#pragma once

#include <stdatomic.h>

#include "interpose/base/thread.h"

enum {
    TALLY_SHARES = 16
};

struct tally {
    struct {
        _Alignas(64) _Atomic uint64_t value;
    } shares[TALLY_SHARES];
};

static inline void tally_add(struct tally *tally, uint64_t change)
{
    static _Atomic uint8_t next_share;
    if (!thread.share)
        thread.share = 1 + next_share++ % TALLY_SHARES;
    tally->shares[thread.share - 1].value += change;
}

static inline uint64_t tally_sum(const struct tally *tally)
{
    uint64_t sum = 0;
    for (int i = 0; i < TALLY_SHARES; i++)
        sum += tally->shares[i].value;
    return sum;
}
