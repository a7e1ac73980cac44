/* What the files of the ledger share. Nothing else includes this. */
#pragma once

#include "common/base/hash.h"
#include "common/ledger/ledger.h"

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

struct tensor {
    uint64_t address, bytes;
    uint64_t step, time_us;
    uint32_t stack, wave;
    struct label label;
    uint8_t device;
    /* In memory that no hook saw being allocated. It is on the GPU all the same, so it counts. */
    bool is_orphan;
    bool is_used; /* the slot */
};

static inline struct holding holding_of(const struct tensor *tensor)
{
    return (struct holding){tensor->bytes, tensor->stack, tensor->device, tensor->label,
                            .birth = {tensor->step, tensor->time_us, tensor->wave}};
}

static inline struct tensor tensor_of(uint64_t address, const struct holding *holding)
{
    return (struct tensor){.address = address,
                           .bytes = holding->bytes,
                           .step = holding->birth.step,
                           .time_us = holding->birth.time_us,
                           .stack = holding->stack,
                           .wave = holding->birth.wave,
                           .label = holding->label,
                           .device = (uint8_t)holding->device,
                           .is_used = true};
}

#define FOR_TENSORS(tensor, table)                                      \
    for (struct tensor *tensor = (table).slots;                         \
         tensor && tensor < (table).slots + (table).capacity; tensor++) \
        if (tensor->is_used)

/* The table of tensors. An addition or a removal moves the others. */

static inline size_t table_home(const struct tensor_table *table, uint64_t address)
{
    return hash_mix(0, address) >> 32 & (table->capacity - 1);
}

/* Returns the slot of `address`, which may be unused. The table must have slots. */
static inline struct tensor *table_probe(const struct tensor_table *table, uint64_t address)
{
    size_t at = table_home(table, address);
    while (table->slots[at].is_used && table->slots[at].address != address)
        at = (at + 1) & (table->capacity - 1);
    return &table->slots[at];
}

static inline bool table_has_room(const struct tensor_table *table)
{
    return (table->capacity <= 16384 ? 8 : 2) * table->count < table->capacity;
}

struct tensor *table_find(const struct tensor_table *table, uint64_t address);
/* Like table_probe, but counts the slot, and returns NULL without memory. */
struct tensor *table_claim(struct tensor_table *table, uint64_t address);
void table_remove(struct tensor_table *table, struct tensor *tensor);

static inline struct usage *usage_of(struct ledger *ledger, const struct holding *holding)
{
    return &ledger->devices[holding->device].usage;
}

/* Returns zeroed memory, or NULL after marking the ledger inexact. */
void *ledger_new_item(struct ledger *ledger, size_t size);

/* Adds a fresh `item` to a table by its field `key`, or frees it and sets it to NULL. */
#define LEDGER_ADD(ledger, table, key, item)                         \
    do {                                                             \
        HASH_ADD(hh, (ledger)->table, key, sizeof(item)->key, item); \
        if (!HASH_WAS_ADDED(item)) {                                 \
            free(item);                                              \
            (item) = NULL;                                           \
            (ledger)->is_inexact = true;                             \
        }                                                            \
    } while (0)

static inline void count_up(uint64_t *live, uint64_t *peak, uint64_t bytes)
{
    *live += bytes;
    if (*live > *peak)
        *peak = *live;
}

/* ledger_blocks.c */
void blocks_allocate(struct ledger *ledger, const struct record *record, uint64_t thread);
void blocks_free(struct ledger *ledger, struct block_key key, uint64_t thread);
void blocks_undo_free(struct ledger *ledger, uint64_t thread);
void blocks_map(struct ledger *ledger, uint64_t address, uint64_t bytes, uint64_t handle);
void blocks_unmap(struct ledger *ledger, uint64_t address, uint64_t bytes);
void blocks_retain(struct ledger *ledger, uint64_t address, uint64_t handle);
void blocks_end_context(struct ledger *ledger, uint64_t context, uint32_t device);
void blocks_clear(struct ledger *ledger);
/* Adds a block as a state describes it. */
void blocks_restore(struct ledger *ledger, const struct record *record,
                    const struct holding *holding);
void blocks_restore_range(struct ledger *ledger, struct block *block, uint64_t address,
                          uint64_t bytes);
static inline struct range **blocks_hint(struct ledger *ledger, uint64_t address)
{
    return &ledger->range_hints[(address >> LEDGER_PAGE_SHIFT) % LEDGER_RANGE_HINTS];
}
/* Returns the range that holds `address`, or NULL, and makes it the hint. */
struct range *blocks_range_at(struct ledger *ledger, uint64_t address);
/* Returns any one range that overlaps [start, end), or NULL. */
struct range *blocks_find_range(const struct ledger *ledger, uint64_t start, uint64_t end);

/* ledger_tensors.c */
void tensors_allocate(struct ledger *ledger, const struct record *record, uint64_t thread);
void tensors_restore(struct ledger *ledger, struct tensor model);
void tensors_free(struct ledger *ledger, uint64_t address);
void tensors_lose_range(struct ledger *ledger, struct range *range);
void tensors_regain_range(struct ledger *ledger, struct range *range);
void tensors_visit(const struct ledger *ledger, void (*visit)(const struct holding *, void *),
                   void *argument);

/* ledger_pools.c */
void pools_use(struct ledger *ledger, uint64_t id, uint32_t device, int64_t change_bytes);
void pools_reserve(struct ledger *ledger, uint64_t id, uint32_t device, uint64_t bytes);
uint64_t pools_count(const struct ledger *ledger);
void pools_save(const struct ledger *ledger, ledger_sink *sink, void *argument);
void pools_clear(struct ledger *ledger);

/* ledger_state.c */
void state_apply(struct ledger *ledger, const struct record *record);
void state_end(struct ledger *ledger);

/* ledger.c */
struct context {
    uint64_t id, device;
    UT_hash_handle hh;
};

struct capture {
    uint64_t stream, thread;
    struct capture *next;
};

/* Forgets all that is live, and keeps the definitions. */
void ledger_clear(struct ledger *ledger);
/* Whether a record's figures make sense. If not, the ledger is marked inexact. */
bool ledger_check(struct ledger *ledger, uint64_t device, uint64_t address, uint64_t bytes);
struct label ledger_label_in_capture(struct label label);
bool ledger_is_capturing(const struct ledger *ledger, uint64_t thread);
bool ledger_is_own_context(const struct ledger *ledger, uint64_t context);
