/* The tree of device addresses that have memory behind them, and the blocks that it leads to. */
#pragma once

#include "common/base/hash.h"
#include "common/ledger/types.h"

struct block_key {
    uint64_t space, address;
};

/* One piece of memory from CUDA. A VMM block lives until it has no reference and no mapping, and
 * leaves the table of keys with its last reference, since its handle's value may be used again. */
struct block {
    struct block_key key;
    struct holding holding;
    enum vlmt_memory memory;
    uint64_t owner; /* its pool, or else its context */
    uint64_t references, mappings;
    uint64_t claimed_bytes; /* by tensors */
    bool is_carved;         /* has held a tensor */
    bool is_captured;       /* made during a graph capture */
    struct range *ranges;   /* the latest first */
    struct block *prev, *next;
    UT_hash_handle hh;
};

/* Device addresses with a block behind them. Ranges never overlap. */
struct range {
    uint64_t start, end;
    struct block *block;
    bool is_hinted;
    uint64_t claimed_bytes[PHASE_COUNT];
    struct range *prev, *next; /* of the same block */
};

static inline struct range **ranges_hint(struct ledger *ledger, uint64_t address)
{
    return &ledger->range_hints[(address >> LEDGER_PAGE_SHIFT) % LEDGER_RANGE_HINTS];
}

/* Returns the range that holds `address`, or NULL, and makes it the hint. */
struct range *ranges_at(struct ledger *ledger, uint64_t address);
/* Returns any one range that overlaps [start, end), or NULL. */
struct range *ranges_find(const struct ledger *ledger, uint64_t start, uint64_t end);

/* The caller has made sure that no other range is in the way. Returns NULL if it adds none. */
struct range *ranges_add(struct ledger *ledger, struct block *block, uint64_t start,
                         uint64_t bytes);
/* Frees `range`. The tensors in it must have let go of it. */
void ranges_remove(struct ledger *ledger, struct range *range);
void ranges_clear(struct ledger *ledger);
