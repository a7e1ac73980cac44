/* Checks each record and hands it to the part of the ledger that it concerns. */
#include "common/ledger/ledger.h"

#include <stdlib.h>
#include <utlist.h>

#include "common/ledger/blocks.h"
#include "common/ledger/core.h"
#include "common/ledger/pools.h"
#include "common/ledger/state.h"
#include "common/ledger/tensors.h"

#define TORCH_FACT "package=torch "

struct ledger *ledger_new(const struct rules *rules)
{
    struct ledger *ledger = calloc(1, sizeof *ledger);
    if (ledger)
        ledger->catalog.rules = rules;
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    state_clear(ledger);
    catalog_clear(&ledger->catalog);
    free(ledger);
}

uint64_t ledger_item_count(const struct ledger *ledger)
{
    return (ledger->block_count > ledger->range_count ? ledger->block_count : ledger->range_count) +
           ledger->tensors.count + pools_count(ledger) + HASH_COUNT(ledger->contexts);
}

static void set_graph_memory(struct ledger *ledger, const struct record *record)
{
    struct ledger_device *device = &ledger->devices[record->graph.device];
    uint64_t change = record->graph.reserved_bytes - device->graph_bytes; /* may wrap */
    device->usage.phase_bytes[PHASE_CUDA_GRAPHS] += change;
    device->usage.held_bytes += change;
    device->changes++;
    count_up(&ledger->counts.live_bytes, &ledger->counts.peak_bytes, change);
    if (record->graph.reserved_bytes > device->graph_bytes)
        device->graph_stack = (uint32_t)record->graph.stack;
    device->graph_bytes = record->graph.reserved_bytes;
}

static void describe_device(struct ledger *ledger, const struct record *record)
{
    struct ledger_device *device = &ledger->devices[record->device.device];
    device->total_bytes = record->device.total_bytes;
    device->uuid = (uint32_t)record->device.uuid;
    device->name = (uint32_t)record->device.name;
    device->is_integrated = record->device.is_integrated;
}

static void define(struct ledger *ledger, const struct record *record)
{
    enum catalog_result result = catalog_define(&ledger->catalog, record);
    ledger->is_inexact |= result != CATALOG_OK;
    ledger->is_out_of_memory |= result == CATALOG_NO_MEMORY;
}

bool ledger_try_tensor(struct ledger *ledger, const struct record *record)
{
    return tensors_try(ledger, record);
}

void ledger_apply(struct ledger *ledger, const struct record *r, uint64_t thread)
{
    if ((r->type == VLMT_TENSOR || r->type == VLMT_TENSOR_FREE) && tensors_try(ledger, r))
        return;
    bool is_free = r->type == VLMT_TENSOR_FREE || r->type == VLMT_FREE;
    if (is_free || r->type == VLMT_TENSOR || r->type == VLMT_ALLOC) {
        ledger->now.wave += ledger->is_freeing && !is_free;
        ledger->is_freeing = is_free;
    }
    switch (r->type) {
    case VLMT_TENSOR:
        if (core_check(ledger, r->tensor.device, r->tensor.address, r->tensor.bytes))
            tensors_allocate(ledger, r, thread);
        break;
    case VLMT_TENSOR_FREE:
        tensors_free(ledger, r->tensor.address);
        break;
    case VLMT_ALLOC:
        if (r->alloc.memory <= VLMT_REGISTERED &&
            core_check(ledger, r->alloc.device, 0, r->alloc.bytes))
            blocks_allocate(ledger, r, thread);
        break;
    case VLMT_FREE:
        blocks_free(ledger, (struct block_key){r->free.space, r->free.address}, thread);
        break;
    case VLMT_FREE_FAILED:
        blocks_undo_free(ledger, thread);
        break;
    case VLMT_MAP:
        if (core_check(ledger, 0, r->map.address, r->map.bytes))
            blocks_map(ledger, r->map.address, r->map.bytes, r->map.handle);
        break;
    case VLMT_UNMAP:
        if (core_check(ledger, 0, r->unmap.address, r->unmap.bytes))
            blocks_unmap(ledger, r->unmap.address, r->unmap.bytes);
        break;
    case VLMT_RETAIN:
        blocks_retain(ledger, r->retain.address, r->retain.handle);
        break;
    case VLMT_POOL:
        if (core_check(ledger, r->pool.device, 0, r->pool.reserved_bytes))
            pools_reserve(ledger, r->pool.id, (uint32_t)r->pool.device, r->pool.reserved_bytes);
        break;
    case VLMT_GRAPH_MEMORY:
        if (core_check(ledger, r->graph.device, 0, r->graph.reserved_bytes))
            set_graph_memory(ledger, r);
        break;
    case VLMT_CONTEXT:
        if (core_check(ledger, r->context.device, 0, 0))
            core_begin_context(ledger, r->context.id, r->context.device);
        break;
    case VLMT_CONTEXT_END:
        if (core_check(ledger, r->context.device, 0, 0)) {
            blocks_end_context(ledger, r->context.id, (uint32_t)r->context.device);
            core_end_context(ledger, r->context.id);
        }
        break;
    case VLMT_CAPTURE:
        core_begin_capture(ledger, r->capture.stream,
                           r->capture.thread ? r->capture.thread : thread);
        break;
    case VLMT_CAPTURE_END:
        core_end_capture(ledger, r->capture.stream, thread);
        break;
    case VLMT_DEVICE:
        if (core_check(ledger, r->device.device, 0, r->device.total_bytes))
            describe_device(ledger, r);
        break;
    case VLMT_INFO:
        ledger->has_torch |=
            r->text_bytes >= strlen(TORCH_FACT) && !memcmp(r->text, TORCH_FACT, strlen(TORCH_FACT));
        break;
    case VLMT_STRING:
    case VLMT_FRAME:
    case VLMT_STACK:
        define(ledger, r);
        break;
    case VLMT_STATE:
    case VLMT_BIRTH:
    case VLMT_LIVE_BLOCK:
    case VLMT_LIVE_RANGE:
    case VLMT_LIVE_TENSOR:
    case VLMT_STATE_END:
        state_apply(ledger, r);
        break;
    default:
        break;
    }
}

void ledger_save(const struct ledger *ledger, ledger_sink *sink, void *argument)
{
    state_save(ledger, sink, argument);
}

void ledger_drop_tensors(struct ledger *ledger)
{
    table_clear(&ledger->tensors);
}

void ledger_take_summary(struct ledger *ledger, const struct record *record)
{
    state_take_summary(ledger, record);
}

/* The async backend has no segments. Where no library says so, a process's tensors are taken to
 * live in its blocks. */
bool ledger_is_segment(const struct ledger *ledger, uint64_t memory, uint64_t stack)
{
    return memory != VLMT_TORCH && memory != VLMT_POOLED &&
           (catalog_stack(&ledger->catalog, stack)->allocator_depth ||
            (ledger->counts.tensors && !ledger->has_torch));
}

struct label ledger_label(const struct ledger *ledger, uint64_t stack, uint64_t thread)
{
    return core_label(ledger, stack, thread);
}

static struct holding graph_holding(const struct ledger *ledger, uint32_t ordinal)
{
    const struct ledger_device *device = &ledger->devices[ordinal];
    struct label label = {PHASE_CUDA_GRAPHS,
                          catalog_label(&ledger->catalog, device->graph_stack).stage};
    return (struct holding){device->graph_bytes, device->graph_stack, ordinal, label, {0}, 0};
}

void ledger_visit(const struct ledger *ledger, void (*visit)(const struct holding *, void *),
                  void *argument)
{
    const struct block *block;
    DL_FOREACH (ledger->all_blocks, block)
        if (!block->is_carved && !memory_is_on_host(block->memory))
            visit(&block->holding, argument);
    tensors_visit(ledger, visit, argument);
    for (uint32_t i = 0; i < VLMT_MAX_DEVICES; i++) {
        struct holding graphs = graph_holding(ledger, i);
        if (graphs.bytes)
            visit(&graphs, argument);
    }
}

void ledger_visit_extents(const struct ledger *ledger, void (*visit)(const struct extent *, void *),
                          void *argument)
{
    for (const struct block *block = ledger->all_blocks; block; block = block->next) {
        const struct range *range = block->ranges;
        bool is_in_place = range && range->end - range->start == block->holding.bytes;
        if (!memory_is_on_host(block->memory))
            visit(&(struct extent){block->is_carved ? EXTENT_SEGMENT : EXTENT_WHOLE,
                                   is_in_place ? range->start : 0, block->holding,
                                   block->memory == VLMT_VMM},
                  argument);
    }
    FOR_TENSORS (tensor, ledger->tensors)
        visit(&(struct extent){tensor->is_orphan ? EXTENT_WHOLE : EXTENT_TENSOR, tensor->address,
                               holding_of(tensor), false},
              argument);
    for (uint32_t i = 0; i < VLMT_MAX_DEVICES; i++)
        if (ledger->devices[i].graph_bytes)
            visit(&(struct extent){EXTENT_WHOLE, 0, graph_holding(ledger, i), false}, argument);
}
