/* The table of live tensors, by address. An addition or a removal moves the others. */
#pragma once

#include "common/base/hash.h"
#include "common/ledger/types.h"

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
void table_clear(struct tensor_table *table);
