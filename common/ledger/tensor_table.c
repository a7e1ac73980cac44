/* The table of live tensors, by address, with linear probing. */
#include "common/ledger/tensor_table.h"

#include <stdlib.h>

struct tensor *table_find(const struct tensor_table *table, uint64_t address)
{
    struct tensor *slot = table->slots ? table_probe(table, address) : NULL;
    return slot && slot->is_used ? slot : NULL;
}

static bool grow(struct tensor_table *table)
{
    struct tensor_table grown = {.count = table->count,
                                 .capacity = table->capacity ? 2 * table->capacity : 256};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    FOR_TENSORS (tensor, *table)
        *table_probe(&grown, tensor->address) = *tensor;
    free(table->slots);
    *table = grown;
    return true;
}

struct tensor *table_claim(struct tensor_table *table, uint64_t address)
{
    if (!table_has_room(table) && !grow(table))
        return NULL;
    struct tensor *slot = table_probe(table, address);
    table->count += !slot->is_used;
    return slot;
}

/* Each later tensor of the run moves up into the hole, unless that is before its home. */
void table_remove(struct tensor_table *table, struct tensor *tensor)
{
    size_t mask = table->capacity - 1, hole = (size_t)(tensor - table->slots);
    for (size_t at = (hole + 1) & mask; table->slots[at].is_used; at = (at + 1) & mask) {
        if (((at - table_home(table, table->slots[at].address)) & mask) >= ((at - hole) & mask)) {
            table->slots[hole] = table->slots[at];
            hole = at;
        }
    }
    table->slots[hole].is_used = false;
    table->count--;
}

void table_clear(struct tensor_table *table)
{
    free(table->slots);
    *table = (struct tensor_table){0};
}
