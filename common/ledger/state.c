/* Writes all that is live as records, and takes up from those where events are missing. */
#include "common/ledger/state.h"

#include <stdlib.h>

#include "common/ledger/blocks.h"
#include "common/ledger/core.h"
#include "common/ledger/pools.h"
#include "common/ledger/tensors.h"

struct restoration {
    /* What was live before keeps its step, and the phase that only its loading could tell. */
    struct tensor_table tensors, blocks;
    struct birth birth;
};

struct saving {
    const struct ledger *ledger;
    ledger_sink *sink;
    void *argument;
};

#define SAVE(saving, type_, member, ...) \
    (saving)->sink(&(struct record){type_, .member = {__VA_ARGS__}}, (saving)->argument)

static void save_birth(const struct saving *saving, struct birth birth)
{
    SAVE(saving, VLMT_BIRTH, birth, saving->ledger->now.time_us - birth.time_us, birth.wave);
}

static void save_block(const struct saving *saving, const struct block *block)
{
    const struct holding *holding = &block->holding;
    save_birth(saving, holding->birth);
    SAVE(saving, VLMT_LIVE_BLOCK, live, block->key.address, holding->bytes, holding->device,
         holding->stack,
         (block->is_captured ? VLMT_IS_CAPTURED : 0) | (block->is_carved ? VLMT_IS_CARVED : 0),
         block->memory, block->owner, block->references);
    for (const struct range *range = block->ranges; range && block->key.space == VLMT_SPACE_HANDLE;
         range = range->next)
        SAVE(saving, VLMT_LIVE_RANGE, map, range->start, range->end - range->start, 0);
}

static void save_tensor(const struct saving *saving, const struct tensor *tensor)
{
    struct label captured = core_label_in_capture(tensor->label);
    bool is_captured =
        tensor->label.phase == captured.phase && tensor->label.stage == captured.stage;
    save_birth(saving, holding_of(tensor).birth);
    SAVE(saving, VLMT_LIVE_TENSOR, live, tensor->address, tensor->bytes, tensor->device,
         tensor->stack,
         (is_captured ? VLMT_IS_CAPTURED : 0) | (tensor->is_orphan ? VLMT_IS_ORPHAN : 0), 0, 0, 0);
}

void state_save(const struct ledger *ledger, ledger_sink *sink, void *argument)
{
    const struct saving *saving = &(struct saving){ledger, sink, argument};
    SAVE(saving, VLMT_STATE, state, ledger->now.wave);
    for (const struct context *context = ledger->contexts; context; context = context->hh.next)
        SAVE(saving, VLMT_CONTEXT, context, context->id, context->device, 0);
    for (const struct capture *capture = ledger->captures; capture; capture = capture->next)
        SAVE(saving, VLMT_CAPTURE, capture, capture->stream, 0, capture->thread);
    for (const struct block *block = ledger->all_blocks; block; block = block->next)
        save_block(saving, block);
    FOR_TENSORS (tensor, ledger->tensors)
        save_tensor(saving, tensor);
    pools_save(ledger, sink, argument);
    for (uint64_t i = 0; i < VLMT_MAX_DEVICES; i++)
        if (ledger->devices[i].graph_bytes)
            SAVE(saving, VLMT_GRAPH_MEMORY, graph, i, ledger->devices[i].graph_bytes,
                 ledger->devices[i].graph_stack);
    const struct ledger_counts *counts = &ledger->counts;
    SAVE(saving, VLMT_STATE_END, counts, counts->allocations, counts->frees, counts->peak_bytes,
         counts->tensors, counts->tensor_peak_bytes, counts->pinned_peak_bytes,
         counts->whole_segments, counts->paged_segments);
}

static void end_restoration(struct ledger *ledger)
{
    if (!ledger->restoration)
        return;
    free(ledger->restoration->tensors.slots);
    free(ledger->restoration->blocks.slots);
    free(ledger->restoration);
    ledger->restoration = NULL;
}

static void forget_the_live(struct ledger *ledger)
{
    table_clear(&ledger->tensors);
    blocks_clear(ledger);
    pools_clear(ledger);
    core_clear(ledger);
}

void state_clear(struct ledger *ledger)
{
    end_restoration(ledger);
    forget_the_live(ledger);
}

static void begin(struct ledger *ledger)
{
    end_restoration(ledger);
    struct restoration *restoration = ledger->restoration =
        core_new_item(ledger, sizeof *restoration);
    if (!restoration)
        return;
    restoration->tensors = ledger->tensors;
    ledger->tensors = (struct tensor_table){0};
    for (const struct block *block = ledger->all_blocks; block; block = block->next) {
        struct tensor *slot = table_claim(&restoration->blocks, block->key.address);
        if (slot)
            *slot = tensor_of(block->key.address, &block->holding);
        else
            core_note_no_memory(ledger);
    }
    forget_the_live(ledger);
}

static struct holding recall(const struct ledger *ledger, const struct tensor_table *earlier,
                             const struct record *record)
{
    struct label label = catalog_label(&ledger->catalog, record->live.stack);
    struct holding holding = {record->live.bytes,
                              (uint32_t)record->live.stack,
                              (uint32_t)record->live.device,
                              record->live.flags & VLMT_IS_CAPTURED ? core_label_in_capture(label)
                                                                    : label,
                              ledger->restoration->birth,
                              0};
    const struct tensor *known = table_find(earlier, record->live.address);
    bool is_same = known && known->bytes == holding.bytes && known->stack == holding.stack &&
                   known->time_us == holding.birth.time_us;
    return is_same ? holding_of(known) : holding;
}

static void restore_live(struct ledger *ledger, const struct record *record)
{
    bool is_tensor = record->type == VLMT_LIVE_TENSOR;
    if (!core_check(ledger, record->live.device, is_tensor ? record->live.address : 0,
                    record->live.bytes))
        return;
    struct holding holding = recall(
        ledger, is_tensor ? &ledger->restoration->tensors : &ledger->restoration->blocks, record);
    if (is_tensor) {
        struct tensor tensor = tensor_of(record->live.address, &holding);
        tensor.is_orphan = record->live.flags & VLMT_IS_ORPHAN;
        tensors_restore(ledger, tensor);
    } else if (record->live.memory <= VLMT_REGISTERED) {
        blocks_restore(ledger, record, &holding);
    }
}

static void restore_counts(struct ledger_counts *counts, const struct record *record)
{
    counts->allocations = record->counts.allocations;
    counts->frees = record->counts.frees;
    counts->peak_bytes = record->counts.peak_bytes;
    counts->tensors = record->counts.tensors;
    counts->tensor_peak_bytes = record->counts.tensor_peak_bytes;
    counts->pinned_peak_bytes = record->counts.pinned_peak_bytes;
    counts->whole_segments = record->counts.whole_segments;
    counts->paged_segments = record->counts.paged_segments;
}

void state_apply(struct ledger *ledger, const struct record *record)
{
    uint64_t now_us = ledger->now.time_us;
    if (record->type == VLMT_STATE) {
        begin(ledger);
        ledger->now.wave = (uint32_t)record->state.wave;
    } else if (!ledger->restoration) {
        ledger->is_inexact = true;
    } else if (record->type == VLMT_BIRTH) {
        ledger->restoration->birth = (struct birth){
            ledger->now.step, record->birth.age_us < now_us ? now_us - record->birth.age_us : 0,
            (uint32_t)record->birth.wave};
    } else if (record->type == VLMT_LIVE_RANGE) {
        if (ledger->all_blocks && core_check(ledger, 0, record->map.address, record->map.bytes))
            blocks_restore_range(ledger, ledger->all_blocks->prev, record->map.address,
                                 record->map.bytes);
    } else if (record->type == VLMT_STATE_END) {
        restore_counts(&ledger->counts, record);
        end_restoration(ledger);
    } else {
        restore_live(ledger, record);
    }
}

/* The weights stay as they are, since only the analyzer tells their towers apart. */
static void take_point(struct ledger *ledger, const struct record *record)
{
    struct ledger_device *device = &ledger->devices[record->point.device];
    struct usage *usage = &device->usage;
    usage->held_bytes = usage->cached_bytes = record->point.cached_bytes % RECORD_MAX_BYTES;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        if (!phase_is_weights(phase))
            usage->phase_bytes[phase] = ledger->point_bytes[phase];
        usage->held_bytes += usage->phase_bytes[phase];
    }
    usage->pinned_bytes = record->point.pinned_bytes % RECORD_MAX_BYTES;
    usage->managed_bytes = record->point.managed_bytes % RECORD_MAX_BYTES;
    usage->tensor_bytes = record->point.tensor_bytes % RECORD_MAX_BYTES;
    if (record->point.least_pinned_bytes < device->least_pinned_bytes)
        device->least_pinned_bytes = record->point.least_pinned_bytes;
    device->changes++;
    uint64_t code = record->point.label - 1;
    ledger->last_label = (struct label){code % VLMT_PHASE_CODES % PHASE_COUNT,
                                        code / VLMT_PHASE_CODES % STAGE_COUNT};
}

void state_take_summary(struct ledger *ledger, const struct record *record)
{
    if (record->type == VLMT_PHASES) {
        for (int i = 0; i < RECORD_MAX_FIELDS; i++)
            if (record->field[i] && record->field[i] % VLMT_PHASE_CODES < PHASE_COUNT)
                ledger->point_bytes[record->field[i] % VLMT_PHASE_CODES] =
                    record->field[i] / VLMT_PHASE_CODES % RECORD_MAX_BYTES;
        return;
    }
    if (core_check(ledger, record->point.device, 0, 0))
        take_point(ledger, record);
    memset(ledger->point_bytes, 0, sizeof ledger->point_bytes);
}
