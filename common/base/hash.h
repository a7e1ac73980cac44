/* uthash, set up for a guest in another program: running out of memory does not exit. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 29;
}

/* A cheaper step, whose low bits are poor. No two values give the same result. */
__attribute__((always_inline)) static inline uint64_t hash_chain(uint64_t hash, uint64_t value)
{
    return ((hash << 29 | hash >> 35) ^ value) * 0x9e3779b97f4a7c15U;
}

/* For long runs of values, two at a time. The multiplication is off the chain, so that those
 * overlap in time. The result needs a last hash_mix. */
static inline uint64_t hash_chain_pair(uint64_t hash, uint64_t one, uint64_t other)
{
    __uint128_t product = (__uint128_t)(one ^ 0xa0761d6478bd642fU) * (other ^ 0x9e3779b97f4a7c15U);
    return (hash << 23 | hash >> 41) * 9 + ((uint64_t)product ^ (uint64_t)(product >> 64));
}

static inline uint64_t hash_bytes(const void *data, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + at, size - at < 8 ? size - at : 8);
        hash = hash_mix(hash, word);
    }
    return hash_mix(hash, 0);
}

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)(hash_bytes(key, size) >> 32))
#include <uthash.h>

/* Whether HASH_ADD found the memory for `item`. */
#define HASH_WAS_ADDED(item) ((item)->hh.tbl != NULL)

/* Frees a table and its items. */
#define HASH_FREE_ALL(head)                     \
    do {                                        \
        __typeof__(head) item_ = (head), next_; \
        HASH_CLEAR(hh, head);                   \
        for (; item_; item_ = next_) {          \
            next_ = item_->hh.next;             \
            free(item_);                        \
        }                                       \
    } while (0)
