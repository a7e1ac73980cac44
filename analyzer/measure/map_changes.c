/* A tensor's record is a change as it stands. Any other can mean many, so the map is taken
 * again and compared. */
#include "analyzer/measure/map_changes.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/measure/allocation.h"
#include "common/base/hash.h"
#include "common/format/traits.h"

enum {
    BLOCKS_A_STEP = 256 /* a map of more is not taken at every step */
};

struct live_block {
    struct map_change added;
    UT_hash_handle hh;
};

static void add_block(struct map_changes *changes, struct map_change change)
{
    struct live_block *block = need(calloc(1, sizeof *block));
    block->added = *LIST_ADD(changes->all) = change;
    HASH_ADD(hh, changes->live, added.address, sizeof change.address, block);
    need(block->hh.tbl);
}

static struct live_block *find_block(const struct map_changes *changes, uint64_t address)
{
    struct live_block *block;
    HASH_FIND(hh, changes->live, &address, sizeof address, block);
    return block;
}

static void remove_block(struct map_changes *changes, struct live_block *block, uint64_t time_us)
{
    struct map_change *change = LIST_ADD(changes->all);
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

static bool has_block(const struct address_map *map, const struct map_change *added)
{
    const struct placed_block *found =
        map->blocks.count ? bsearch(&added->address, map->blocks.items, map->blocks.count,
                                    sizeof *found, compare_to_block)
                          : NULL;
    return found && found->holding.bytes == added->bytes && found->holding.stack == added->stack &&
           found->holding.label.phase == added->phase;
}

static void add_missing_segments(struct map_changes *changes, const struct address_map *from,
                                 const struct address_map *other, enum map_change_kind kind,
                                 uint64_t time_us)
{
    FOR_EACH (segment, from->segments)
        if (!has_segment(other, segment))
            *LIST_ADD(changes->all) = (struct map_change){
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

static void look(struct map_changes *changes, const struct replay_process *process,
                 uint64_t time_us)
{
    const void *mark = keep_mark();
    struct address_map now = process->is_gone
                                 ? (struct address_map){0}
                                 : address_map_take(process->ledger, changes->user.ordinal);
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
            add_block(changes, (struct map_change){BLOCK_ADDED, time_us, block->address,
                                                   block->holding.bytes, block->holding.stack,
                                                   block->holding.label.phase});
    free_map(&changes->map);
    changes->map = now;
    changes->is_current = true;
}

/* Returns false if the map has to be taken. */
static bool follow_tensor(struct map_changes *changes, const struct step *step)
{
    const struct record *record = step->record;
    const struct segment *segment = address_map_find(&changes->map, record->tensor.address);
    struct live_block *block = find_block(changes, record->tensor.address);
    if (record->type == VLMT_TENSOR && record->tensor.device != changes->user.ordinal)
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
    add_block(changes, (struct map_change){BLOCK_ADDED, step->time_us, record->tensor.address,
                                           record->tensor.bytes, (uint32_t)record->tensor.stack,
                                           label.phase});
    return true;
}

/* PyTorch's segment is not shown until its first tensor says what it is for. */
static bool is_worth_a_look(const struct step *step)
{
    const struct record *record = step->record;
    if (record->type == VLMT_MAP ||
        (record->type == VLMT_ALLOC && record->alloc.memory == VLMT_VMM))
        return !step->process->ledger->counts.tensors;
    return record->type != VLMT_ALLOC || !allocation_is_segment(step);
}

static void see(struct observer *observer, const struct step *step)
{
    struct map_changes *changes = observer->subject;
    if (step->process->original != changes->user.process)
        return;
    const struct record *record = step->record;
    enum vlmt_record_type type = record->type;
    bool is_tensor = type == VLMT_TENSOR || type == VLMT_TENSOR_FREE;
    bool moves_memory = record_has_flag(type, RECORD_MOVES_BLOCKS);
    if (record_is_out_of_memory(record) && record->failure.device == changes->user.ordinal &&
        !memory_is_on_host(record->failure.memory))
        *LIST_ADD(changes->all) =
            (struct map_change){REQUEST_FAILED,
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

/* Comes before the first step to follow, and after the last. */
static uint64_t reach(struct observer *observer, struct replay *replay, const struct step *step)
{
    struct map_changes *changes = observer->subject;
    bool is_over = step->number == changes->last_step;
    if (is_over)
        look(changes, &replay->processes.items[changes->user.process->index], step->time_us);
    observer_want(observer, is_over ? 0 : SEES_ALL);
    return is_over ? 0 : changes->last_step;
}

static void end(struct observer *observer, struct replay *replay)
{
    (void)replay;
    struct map_changes *changes = observer->subject;
    HASH_FREE_ALL(changes->live);
    if (changes->map.segments.items) {
        keep(changes->map.segments.items);
        keep(changes->map.blocks.items);
    }
}

struct observer map_changes_observer(struct map_changes *changes, uint64_t step_limit)
{
    uint64_t skipped = less_by(changes->last_step, step_limit);
    return (struct observer){
        changes,        .see = see,
        .end = end,     .interests = changes->last_step && !skipped ? SEES_ALL : 0,
        .reach = reach, .due_step = skipped ? skipped : changes->last_step};
}
