/* The device ledger: the blocks that CUDA handed out, and the addresses that they back. */
#include "common/ledger/blocks.h"

#include <stdlib.h>
#include <utlist.h>

#include "common/ledger/core.h"
#include "common/ledger/pools.h"
#include "common/ledger/tensors.h"

/* A free is recorded before the call is made, so each thread's last one may yet be taken back. */
struct last_free {
    uint64_t thread;
    bool is_set, is_unknown;
    bool is_still_mapped; /* a VMM block that outlived the release, at `mapped_at` */
    uint64_t mapped_at;
    struct block block;
    UT_hash_handle hh;
};

static const uint8_t spaces[] = {
    [VLMT_PLAIN] = VLMT_SPACE_DEVICE,    [VLMT_MANAGED] = VLMT_SPACE_DEVICE,
    [VLMT_POOLED] = VLMT_SPACE_DEVICE,   [VLMT_ARRAY] = VLMT_SPACE_ARRAY,
    [VLMT_VMM] = VLMT_SPACE_HANDLE,      [VLMT_PINNED] = VLMT_SPACE_HOST,
    [VLMT_VMM_HOST] = VLMT_SPACE_HANDLE, [VLMT_POOLED_HOST] = VLMT_SPACE_DEVICE,
    [VLMT_REGISTERED] = VLMT_SPACE_HOST,
};

static struct block *find_block(const struct ledger *ledger, struct block_key key)
{
    struct block *block;
    HASH_FIND(hh, ledger->blocks, &key, sizeof key, block);
    return block;
}

/* `sign` is 1 or -1. */
static void account(struct ledger *ledger, const struct block *block, int64_t sign)
{
    struct ledger_counts *counts = &ledger->counts;
    uint64_t change = (uint64_t)sign * block->holding.bytes;
    ledger->block_count += (uint64_t)sign;
    if (memory_is_on_host(block->memory)) {
        count_up(&counts->pinned_live_bytes, &counts->pinned_peak_bytes, change);
        return;
    }
    count_up(&counts->live_bytes, &counts->peak_bytes, change);

    struct usage *usage = usage_of(ledger, &block->holding);
    ledger->devices[block->holding.device].changes++;
    usage->held_bytes += change;
    if (block->is_carved) {
        usage->cached_bytes += change;
    } else {
        usage->phase_bytes[block->holding.label.phase] += change;
        core_tell(ledger, block->holding, (int)sign);
    }
    if (block->memory == VLMT_MANAGED)
        usage->managed_bytes += change;
    if (block->memory == VLMT_POOLED)
        pools_use(ledger, block->owner, block->holding.device, (int64_t)change);
}

static void destroy_if_unused(struct ledger *ledger, struct block *block)
{
    if (block->references || block->mappings)
        return;
    account(ledger, block, -1);
    ledger->counts.frees += !memory_is_on_host(block->memory);
    DL_DELETE(ledger->all_blocks, block);
    free(block);
}

static void remove_range(struct ledger *ledger, struct range *range)
{
    tensors_lose_range(ledger, range);
    ranges_remove(ledger, range);
}

static void drop_references(struct ledger *ledger, struct block *block)
{
    if (block->references)
        HASH_DEL(ledger->blocks, block);
    block->references = 0;
    if (block->ranges && block->key.space != VLMT_SPACE_HANDLE)
        remove_range(ledger, block->ranges);
    destroy_if_unused(ledger, block);
}

void blocks_unmap(struct ledger *ledger, uint64_t address, uint64_t bytes)
{
    for (struct range *range; (range = ranges_find(ledger, address, address + bytes));) {
        struct block *block = range->block;
        remove_range(ledger, range);
        if (block->key.space == VLMT_SPACE_HANDLE)
            destroy_if_unused(ledger, block);
        else
            drop_references(ledger, block);
    }
}

/* Gives `block` one more reference, under `key`. Another block with that key must be gone. */
static bool add_reference(struct ledger *ledger, struct block *block, struct block_key key)
{
    if (!block->references) {
        struct block *stale = find_block(ledger, key);
        if (stale)
            drop_references(ledger, stale);
        block->key = key;
        HASH_ADD(hh, ledger->blocks, key, sizeof key, block);
        if (!HASH_WAS_ADDED(block)) {
            core_note_no_memory(ledger);
            return false;
        }
    }
    block->references++;
    return true;
}

static struct block *add_block(struct ledger *ledger, const struct block *model)
{
    /* Whatever is still at these addresses was freed by a call that no hook saw. */
    if (model->key.space == VLMT_SPACE_DEVICE)
        blocks_unmap(ledger, model->key.address, model->holding.bytes);
    struct block *block = core_new_item(ledger, sizeof *block);
    if (!block)
        return NULL;
    *block = (struct block){.holding = model->holding,
                            .memory = model->memory,
                            .owner = model->owner,
                            .is_carved = model->is_carved,
                            .is_captured = model->is_captured};
    if (!add_reference(ledger, block, model->key)) {
        free(block);
        return NULL;
    }
    DL_APPEND(ledger->all_blocks, block);
    account(ledger, block, 1);
    if (block->key.space == VLMT_SPACE_DEVICE)
        ranges_add(ledger, block, block->key.address, block->holding.bytes);
    return block;
}

void blocks_allocate(struct ledger *ledger, const struct record *record, uint64_t thread)
{
    struct block model = {
        .key = {spaces[record->alloc.memory], record->alloc.address},
        .holding = {record->alloc.bytes, (uint32_t)record->alloc.stack,
                    (uint32_t)record->alloc.device, core_label(ledger, record->alloc.stack, thread),
                    ledger->now, 0},
        .memory = (enum vlmt_memory)record->alloc.memory,
        .owner = record->alloc.owner,
        .is_captured = core_is_capturing(ledger, thread),
    };
    if (add_block(ledger, &model))
        ledger->counts.allocations += !memory_is_on_host(model.memory);
}

void blocks_restore(struct ledger *ledger, const struct record *record,
                    const struct holding *holding)
{
    struct block model = {
        .key = {spaces[record->live.memory], record->live.address},
        .holding = *holding,
        .memory = (enum vlmt_memory)record->live.memory,
        .owner = record->live.owner,
        .is_carved = record->live.flags & VLMT_IS_CARVED,
        .is_captured = record->live.flags & VLMT_IS_CAPTURED,
    };
    /* A released handle's value may be another block's by now. */
    bool is_released = !record->live.references && model.key.space == VLMT_SPACE_HANDLE;
    struct block *block =
        is_released ? core_new_item(ledger, sizeof *block) : add_block(ledger, &model);
    if (block && is_released) {
        *block = model;
        DL_APPEND(ledger->all_blocks, block);
        account(ledger, block, 1);
    } else if (block && record->live.references) {
        block->references = record->live.references;
    }
}

void blocks_restore_range(struct ledger *ledger, struct block *block, uint64_t address,
                          uint64_t bytes)
{
    if (block->key.space == VLMT_SPACE_HANDLE && !ranges_find(ledger, address, address + bytes))
        ranges_add(ledger, block, address, bytes);
}

static struct last_free *last_free_of(struct ledger *ledger, uint64_t thread)
{
    struct last_free *last;
    HASH_FIND(hh, ledger->last_frees, &thread, sizeof thread, last);
    if (last)
        return last;
    /* Servers start threads for ever. Only a free that is in flight needs its entry. */
    if (HASH_COUNT(ledger->last_frees) >= 1024) {
        last = ledger->last_frees;
        HASH_DEL(ledger->last_frees, last);
        free(last);
    }
    last = core_new_item(ledger, sizeof *last);
    if (last) {
        last->thread = thread;
        LEDGER_ADD(ledger, last_frees, thread, last);
    }
    return last;
}

void blocks_free(struct ledger *ledger, struct block_key key, uint64_t thread)
{
    struct block *block = find_block(ledger, key);
    struct last_free *last = last_free_of(ledger, thread);
    bool is_unknown = !block && key.address && key.space == VLMT_SPACE_DEVICE;
    ledger->unknown_frees += is_unknown;
    if (last) {
        last->is_set = block != NULL;
        last->is_unknown = is_unknown;
    }
    if (!block)
        return;
    if (last) {
        last->block = *block;
        last->is_still_mapped = key.space == VLMT_SPACE_HANDLE && block->mappings;
        last->mapped_at = block->ranges ? block->ranges->start : 0;
    }
    if (block->references > 1)
        block->references--;
    else
        drop_references(ledger, block);
}

void blocks_undo_free(struct ledger *ledger, uint64_t thread)
{
    struct last_free *last = last_free_of(ledger, thread);
    if (last) {
        ledger->unknown_frees -= last->is_unknown;
        last->is_unknown = false;
    }
    if (!last || !last->is_set)
        return;
    last->is_set = false;
    struct block *block = find_block(ledger, last->block.key);
    if (block) {
        block->references += last->block.references > 1;
    } else if (last->is_still_mapped) {
        blocks_retain(ledger, last->mapped_at, last->block.key.address);
    } else if (add_block(ledger, &last->block)) {
        ledger->counts.frees -= !memory_is_on_host(last->block.memory);
    }
}

void blocks_map(struct ledger *ledger, uint64_t address, uint64_t bytes, uint64_t handle)
{
    blocks_unmap(ledger, address, bytes);
    /* An imported or multicast handle has no block: its memory is counted where it was made. */
    struct block *block = find_block(ledger, (struct block_key){VLMT_SPACE_HANDLE, handle});
    struct range *range = block ? ranges_add(ledger, block, address, bytes) : NULL;
    if (range)
        tensors_regain_range(ledger, range);
}

void blocks_retain(struct ledger *ledger, uint64_t address, uint64_t handle)
{
    struct range *range = ranges_find(ledger, address, address + 1);
    if (range && range->block->key.space == VLMT_SPACE_HANDLE)
        add_reference(ledger, range->block, (struct block_key){VLMT_SPACE_HANDLE, handle});
}

void blocks_end_context(struct ledger *ledger, uint64_t context, uint32_t device)
{
    struct block *block, *next;
    DL_FOREACH_SAFE (ledger->all_blocks, block, next) {
        if (block->key.space == VLMT_SPACE_HANDLE || block->memory == VLMT_POOLED ||
            block->memory == VLMT_POOLED_HOST)
            continue;
        bool is_in_primary =
            block->holding.device == device && !core_is_own_context(ledger, block->owner);
        if (context ? block->owner == context : is_in_primary)
            drop_references(ledger, block);
    }
}

void blocks_clear(struct ledger *ledger)
{
    ranges_clear(ledger);
    HASH_CLEAR(hh, ledger->blocks);
    HASH_FREE_ALL(ledger->last_frees);
    struct block *block, *next;
    DL_FOREACH_SAFE (ledger->all_blocks, block, next)
        free(block);
    ledger->all_blocks = NULL;
    ledger->block_count = 0;
}
