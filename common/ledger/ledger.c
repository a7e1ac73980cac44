/* Checks each record and hands it to the part of the ledger that it concerns. */
#include <stdlib.h>
#include <utlist.h>

#include "common/ledger/parts.h"

struct ledger *ledger_new(const struct rules *rules)
{
    struct ledger *ledger = calloc(1, sizeof *ledger);
    if (ledger)
        ledger->catalog.rules = rules;
    return ledger;
}

void ledger_clear(struct ledger *ledger)
{
    free(ledger->tensors.slots);
    ledger->tensors = (struct tensor_table){0};
    blocks_clear(ledger);
    pools_clear(ledger);
    HASH_FREE_ALL(ledger->contexts);
    struct capture *capture, *next;
    LL_FOREACH_SAFE (ledger->captures, capture, next)
        free(capture);
    ledger->captures = NULL;
    for (int i = 0; i < VLMT_MAX_DEVICES; i++) {
        ledger->devices[i].usage = (struct usage){0};
        ledger->devices[i].graph_bytes = 0;
    }
    ledger->counts.live_bytes = ledger->counts.tensor_live_bytes = 0;
    ledger->counts.pinned_live_bytes = ledger->unbacked_bytes = 0;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    state_end(ledger);
    ledger_clear(ledger);
    catalog_clear(&ledger->catalog);
    free(ledger);
}

void *ledger_new_item(struct ledger *ledger, size_t size)
{
    void *item = calloc(1, size);
    ledger->is_inexact |= !item;
    return item;
}

uint64_t ledger_item_count(const struct ledger *ledger)
{
    return (ledger->block_count > ledger->range_count ? ledger->block_count : ledger->range_count) +
           ledger->tensors.count + pools_count(ledger) + HASH_COUNT(ledger->contexts);
}

bool ledger_is_own_context(const struct ledger *ledger, uint64_t id)
{
    struct context *context;
    HASH_FIND(hh, ledger->contexts, &id, sizeof id, context);
    return context;
}

static void begin_context(struct ledger *ledger, uint64_t id, uint64_t device)
{
    if (!id || ledger_is_own_context(ledger, id))
        return;
    struct context *context = ledger_new_item(ledger, sizeof *context);
    if (context) {
        context->id = id;
        context->device = device;
        LEDGER_ADD(ledger, contexts, id, context);
    }
}

static void end_context(struct ledger *ledger, uint64_t id, uint32_t device)
{
    blocks_end_context(ledger, id, device);
    struct context *context;
    HASH_FIND(hh, ledger->contexts, &id, sizeof id, context);
    if (context) {
        HASH_DEL(ledger->contexts, context);
        free(context);
    }
}

bool ledger_is_capturing(const struct ledger *ledger, uint64_t thread)
{
    struct capture *capture;
    LL_SEARCH_SCALAR(ledger->captures, capture, thread, thread);
    return capture;
}

/* Every thread has a default stream of the same value, so the thread's own capture goes first. */
static void end_capture(struct ledger *ledger, uint64_t stream, uint64_t thread)
{
    struct capture *capture, *found = NULL;
    LL_FOREACH (ledger->captures, capture)
        if (capture->stream == stream && (!found || capture->thread == thread))
            found = capture;
    if (found) {
        LL_DELETE(ledger->captures, found);
        free(found);
    }
}

static void begin_capture(struct ledger *ledger, uint64_t stream, uint64_t thread)
{
    const int most = 256; /* at once; each allocation searches them */
    struct capture *capture;
    int count;
    LL_COUNT(ledger->captures, capture, count);
    capture = count < most ? ledger_new_item(ledger, sizeof *capture) : NULL;
    if (capture) {
        *capture = (struct capture){.stream = stream, .thread = thread};
        LL_PREPEND(ledger->captures, capture);
    }
}

/* ggml's scratch pool grows during a capture, but serves all kernels. */
struct label ledger_label_in_capture(struct label label)
{
    return (struct label){label.phase == PHASE_WORKSPACE ? PHASE_WORKSPACE : PHASE_CUDA_GRAPHS,
                          STAGE_CAPTURE};
}

struct label ledger_label(const struct ledger *ledger, uint64_t stack, uint64_t thread)
{
    struct label label = catalog_label(&ledger->catalog, stack);
    return ledger->captures && ledger_is_capturing(ledger, thread) ? ledger_label_in_capture(label)
                                                                   : label;
}

static void set_graph_memory(struct ledger *ledger, const struct record *record)
{
    struct ledger_device *device = &ledger->devices[record->graph.device];
    uint64_t change = record->graph.reserved_bytes - device->graph_bytes; /* may wrap */
    device->usage.phase_bytes[PHASE_CUDA_GRAPHS] += change;
    device->usage.held_bytes += change;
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
}

bool ledger_check(struct ledger *ledger, uint64_t device, uint64_t address, uint64_t bytes)
{
    if (device >= VLMT_MAX_DEVICES || bytes >= RECORD_MAX_BYTES || address + bytes < address) {
        ledger->is_inexact = true;
        return false;
    }
    return true;
}

void ledger_apply(struct ledger *ledger, const struct record *r, uint64_t thread)
{
    if ((r->type == VLMT_TENSOR || r->type == VLMT_TENSOR_FREE) && ledger_try_tensor(ledger, r))
        return;
    bool is_free = r->type == VLMT_TENSOR_FREE || r->type == VLMT_FREE;
    if (is_free || r->type == VLMT_TENSOR || r->type == VLMT_ALLOC) {
        ledger->now.wave += ledger->is_freeing && !is_free;
        ledger->is_freeing = is_free;
    }
    switch (r->type) {
    case VLMT_TENSOR:
        if (ledger_check(ledger, r->tensor.device, r->tensor.address, r->tensor.bytes))
            tensors_allocate(ledger, r, thread);
        break;
    case VLMT_TENSOR_FREE:
        tensors_free(ledger, r->tensor.address);
        break;
    case VLMT_ALLOC:
        if (r->alloc.memory <= VLMT_REGISTERED &&
            ledger_check(ledger, r->alloc.device, 0, r->alloc.bytes))
            blocks_allocate(ledger, r, thread);
        break;
    case VLMT_FREE:
        blocks_free(ledger, (struct block_key){r->free.space, r->free.address}, thread);
        break;
    case VLMT_FREE_FAILED:
        blocks_undo_free(ledger, thread);
        break;
    case VLMT_MAP:
        if (ledger_check(ledger, 0, r->map.address, r->map.bytes))
            blocks_map(ledger, r->map.address, r->map.bytes, r->map.handle);
        break;
    case VLMT_UNMAP:
        if (ledger_check(ledger, 0, r->unmap.address, r->unmap.bytes))
            blocks_unmap(ledger, r->unmap.address, r->unmap.bytes);
        break;
    case VLMT_RETAIN:
        blocks_retain(ledger, r->retain.address, r->retain.handle);
        break;
    case VLMT_POOL:
        if (ledger_check(ledger, r->pool.device, 0, r->pool.reserved_bytes))
            pools_reserve(ledger, r->pool.id, (uint32_t)r->pool.device, r->pool.reserved_bytes);
        break;
    case VLMT_GRAPH_MEMORY:
        if (ledger_check(ledger, r->graph.device, 0, r->graph.reserved_bytes))
            set_graph_memory(ledger, r);
        break;
    case VLMT_CONTEXT:
        if (ledger_check(ledger, r->context.device, 0, 0))
            begin_context(ledger, r->context.id, r->context.device);
        break;
    case VLMT_CONTEXT_END:
        if (ledger_check(ledger, r->context.device, 0, 0))
            end_context(ledger, r->context.id, (uint32_t)r->context.device);
        break;
    case VLMT_CAPTURE:
        begin_capture(ledger, r->capture.stream, r->capture.thread ? r->capture.thread : thread);
        break;
    case VLMT_CAPTURE_END:
        end_capture(ledger, r->capture.stream, thread);
        break;
    case VLMT_DEVICE:
        if (ledger_check(ledger, r->device.device, 0, r->device.total_bytes))
            describe_device(ledger, r);
        break;
    case VLMT_STRING:
    case VLMT_FRAME:
    case VLMT_STACK:
        ledger->is_inexact |= !catalog_define(&ledger->catalog, r);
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
