/* Seeded random numbers that are the same everywhere. */
#ifndef NOISE_H
#define NOISE_H

#include <stdint.h>

static inline uint64_t noise_below(uint64_t *state, uint64_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 24) % limit;
}

#endif
