/* Arithmetic on bytes and times, which are never negative. */
#pragma once

#include <stdint.h>

#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

static inline void keep_larger(uint64_t *kept, uint64_t other)
{
    if (other > *kept)
        *kept = other;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* A difference that stops at 0. */
static inline uint64_t less_by(uint64_t value, uint64_t cut)
{
    return value > cut ? value - cut : 0;
}

/* Rounded, and 0 of nothing. */
static inline unsigned percent_of(uint64_t part, uint64_t whole)
{
    double percent = whole ? 100.0 * (double)part / (double)whole : 0;
    return percent < 1e9 ? (unsigned)(percent + 0.5) : 1000000000U;
}
