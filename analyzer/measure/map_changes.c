/* A tensor's record is a change as it stands. Any other can mean many, so the map is taken
 * again and compared. */
#include "analyzer/measure/map_changes.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/format/traits.h"

enum {
    BLOCKS_A_STEP = 256 /* a map of more is not taken at every step */
};

struct live_block {
    struct change added;
    UT_hash_handle hh;
};

static void add_block(struct changes *changes, struct change change)
{
    struct live_block *block = need(calloc(1, sizeof *block));
    block->added = *LIST_ADD(changes->all) = change;
    HASH_ADD(hh, changes->live, added.address, sizeof change.address, block);
    need(block->hh.tbl);
}

static struct live_block *find_block(const struct changes *changes, uint64_t address)
{
    struct live_block *block;
    HASH_FIND(hh, changes->live, &address, sizeof address, block);
    return block;
}

static void remove_block(struct changes *changes, struct live_block *block, uint64_t time_us)
{
    struct change *change = LIST_ADD(changes->all);
    *change = block->added;
    change->kind = BLOCK_REMOVED;
    change->time_us = time_us;
    assert(changes->live);
    HASH_DEL(changes->live, block);
    free(block);
}

static bool has_segment(const struct address_map *map, const struct segment *segment)
{
    const struct segment *found = address_map_find(map, segment->address);
    return found && found->address == segment->address && found->bytes == segment->bytes;
}

static int compare_to_block(const void *key, const void *item)
{
    return COMPARE(*(const uint64_t *)key, ((const struct placed_block *)item)->address);
}

static bool has_block(const struct address_map *map, const struct change *added)
{
    const struct placed_block *found =
        map->blocks.count ? bsearch(&added->address, map->blocks.items, map->blocks.count,
                                    sizeof *found, compare_to_block)
                          : NULL;
    return found && found->holding.bytes == added->bytes && found->holding.stack == added->stack &&
           found->holding.label.phase == added->phase;
}

static void add_missing_segments(struct changes *changes, const struct address_map *from,
                                 const struct address_map *other, enum change_kind kind,
                                 uint64_t time_us)
{
    FOR_EACH (segment, from->segments)
        if (!has_segment(other, segment))
            *LIST_ADD(changes->all) = (struct change){
                kind, time_us, segment->address, segment->bytes, segment->stack, PHASE_UNKNOWN};
}

static void *duplicate(const void *items, size_t size)
{
    void *copy = need(malloc(size + 1));
    return size ? memcpy(copy, items, size) : copy;
}

static void free_map(struct address_map *map)
{
    free(map->segments.items);
    free(map->blocks.items);
}

static void look(struct changes *changes, const struct replay_process *process, uint64_t time_us)
{
    const void *mark = keep_mark();
    struct address_map now = process->is_gone ? (struct address_map){0}
                                              : address_map_take(process->ledger, changes->ordinal);
    now.segments.items =
        duplicate(now.segments.items, now.segments.count * sizeof *now.segments.items);
    now.blocks.items = duplicate(now.blocks.items, now.blocks.count * sizeof *now.blocks.items);
    keep_no_more(mark);

    for (struct live_block *block = changes->live, *next; block; block = next) {
        next = block->hh.next;
        if (!has_block(&now, &block->added))
            remove_block(changes, block, time_us);
    }
    add_missing_segments(changes, &changes->map, &now, SEGMENT_REMOVED, time_us);
    add_missing_segments(changes, &now, &changes->map, SEGMENT_ADDED, time_us);
    FOR_EACH (block, now.blocks)
        if (!find_block(changes, block->address))
            add_block(changes,
                      (struct change){BLOCK_ADDED, time_us, block->address, block->holding.bytes,
                                      block->holding.stack, block->holding.label.phase});
    free_map(&changes->map);
    changes->map = now;
    changes->is_current = true;
}

/* Returns false if the map has to be taken. */
static bool follow_tensor(struct changes *changes, const struct step *step)
{
    const struct record *record = step->record;
    const struct segment *segment = address_map_find(&changes->map, record->tensor.address);
    struct live_block *block = find_block(changes, record->tensor.address);
    if (record->type == VLMT_TENSOR && record->tensor.device != changes->ordinal)
        return true;
    if (record->type == VLMT_TENSOR_FREE && (!segment || segment->is_carved)) {
        if (block)
            remove_block(changes, block, step->time_us);
        return true;
    }
    struct label label = step->process->ledger->last_label;
    if (record->type == VLMT_TENSOR_FREE || !segment || !segment->is_carved || block ||
        record->tensor.bytes > segment->address + segment->bytes - record->tensor.address)
        return false;
    add_block(changes,
              (struct change){BLOCK_ADDED, step->time_us, record->tensor.address,
                              record->tensor.bytes, (uint32_t)record->tensor.stack, label.phase});
    return true;
}

/* PyTorch's segment is not shown until its first tensor says what it is for. */
static bool is_worth_a_look(const struct step *step)
{
    const struct record *record = step->record;
    if (record->type == VLMT_MAP ||
        (record->type == VLMT_ALLOC && record->alloc.memory == VLMT_VMM))
        return !step->process->ledger->counts.tensors;
    return record->type != VLMT_ALLOC || !replay_is_segment(step);
}

void changes_see(struct changes *changes, const struct step *step)
{
    const struct record *record = step->record;
    enum vlmt_record_type type = record->type;
    bool is_tensor = type == VLMT_TENSOR || type == VLMT_TENSOR_FREE;
    bool moves_memory = record_has_flag(type, RECORD_MOVES_BLOCKS);
    if (record_is_out_of_memory(record) && record->failure.device == changes->ordinal &&
        !memory_is_on_host(record->failure.memory))
        *LIST_ADD(changes->all) = (struct change){REQUEST_FAILED,
                                                  step->time_us,
                                                  0,
                                                  smaller(record->failure.bytes, RECORD_MAX_BYTES),
                                                  (uint32_t)record->failure.stack,
                                                  PHASE_UNKNOWN};
    if (is_tensor ? changes->is_current && follow_tensor(changes, step) : !moves_memory)
        return;
    changes->is_current = false;
    if (step->number >= changes->next_look_step && is_worth_a_look(step)) {
        look(changes, step->process, step->time_us);
        changes->next_look_step = step->number + changes->map.blocks.count / BLOCKS_A_STEP;
    }
}

void changes_end(struct changes *changes, const struct replay_process *process, uint64_t time_us)
{
    look(changes, process, time_us);
}

void changes_free(struct changes *changes)
{
    HASH_FREE_ALL(changes->live);
    free_map(&changes->map);
}
