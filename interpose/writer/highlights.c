/* A stretch is cut into slots, by time and at each sample. A slot keeps the steps at which a figure
 * was highest, and its last. */
#include "interpose/writer/highlights.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/format/traits.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/os.h"
#include "interpose/writer/landmarks.h"

enum {
    MAX_BYTES = 128 << 10,
    LEAST_SLOT_US = 10 * MILLISECOND_US,
    SLOT_SHARE = 256, /* of the process's age */
    WORK_STAGES = 2,  /* serving, or other. A stretch with a stage of start-up is replayed */
    RISE_SHARE = 64,  /* a rise is a new record if it is higher by one part in so many */
};

struct highlight {
    uint64_t order; /* 0 while there is none */
    uint64_t time_us;
    uint8_t label; /* as in a point */
    struct usage usage;
};

/* Of one device. */
struct figures {
    struct slot {
        struct highlight most_held, most_used[WORK_STAGES], peaks[WORK_STAGES][PHASE_COUNT];
        struct highlight read; /* at its last reading, if that is not yet written */
    } slot;
    struct record reading;
    uint64_t beyond_bytes; /* by that reading; it may wrap */

    /* In the stretch. */
    uint64_t peak_bytes[WORK_STAGES][PHASE_COUNT], floor_bytes[PHASE_COUNT];
    uint64_t first_changes, last_changes, weights_bytes;

    /* Ever. */
    struct usage peak;
    uint64_t highest_bytes[PHASE_COUNT], rise_bytes[PHASE_COUNT];
};

static struct {
    struct figures *devices[VLMT_MAX_DEVICES];
    uint32_t seen_phases[STAGE_COUNT];
    uint64_t order, flags, marks, start_us, slot_end_us, oddities;
    uint8_t *records;
    size_t size;
    uint64_t time_us; /* of the last of those */
    bool is_open;     /* the first stretch has no state before it, and so needs no summary */
    bool is_spoilt;
} stretch;
AT_FORK_RESET(stretch);

static void add(const struct record *record)
{
    stretch.is_spoilt |= stretch.size + RECORD_MAX_HEAD_BYTES + record->text_bytes > MAX_BYTES;
    if (!stretch.is_open || stretch.is_spoilt)
        return;
    stretch.size += record_encode_head(record, stretch.records + stretch.size);
    if (record->text_bytes)
        memcpy(stretch.records + stretch.size, record->text, record->text_bytes);
    stretch.size += record->text_bytes;
}

static void add_time(uint64_t time_us)
{
    if (time_us > stretch.time_us)
        add(&(struct record){VLMT_TICK, .tick = {time_us - stretch.time_us}});
    stretch.time_us = time_us > stretch.time_us ? time_us : stretch.time_us;
}

static void add_point(struct ledger *ledger, uint32_t device, const struct highlight *highlight)
{
    const struct usage *usage = &highlight->usage;
    struct record phases = {.type = VLMT_PHASES};
    size_t count = 0;
    add_time(highlight->time_us);
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        if (usage->phase_bytes[phase] && !phase_is_weights(phase))
            phases.field[count++] = usage->phase_bytes[phase] * VLMT_PHASE_CODES + phase;
        if (count == RECORD_MAX_FIELDS || (count && phase + 1 == PHASE_COUNT)) {
            add(&phases);
            phases = (struct record){.type = VLMT_PHASES};
            count = 0;
        }
    }
    add(&(struct record){VLMT_POINT,
                         .point = {device, highlight->label, usage->cached_bytes,
                                   usage->pinned_bytes, usage->managed_bytes, usage->tensor_bytes,
                                   ledger->devices[device].least_pinned_bytes}});
    if (usage_weights(usage) != stretch.devices[device]->weights_bytes)
        stretch.flags |= VLMT_IS_EVENTFUL;
}

/* Returns the earliest that comes after `order`, or NULL. */
static const struct highlight *next_highlight(uint64_t order, uint32_t *device)
{
    const struct highlight *next = NULL;
    for (uint32_t ordinal = 0; ordinal < VLMT_MAX_DEVICES; ordinal++) {
        const struct figures *figures = stretch.devices[ordinal];
        for (size_t i = 0; figures && i < sizeof figures->slot / sizeof *next; i++) {
            const struct highlight *one = (const struct highlight *)&figures->slot + i;
            if (one->order > order && (!next || one->order < next->order)) {
                next = one;
                *device = ordinal;
            }
        }
    }
    return next;
}

static struct highlight present(const struct ledger *ledger, uint32_t device, uint8_t label)
{
    return (struct highlight){stretch.order, ledger->now.time_us, label,
                              ledger->devices[device].usage};
}

static void end_slot(struct ledger *ledger)
{
    uint32_t device = 0;
    for (const struct highlight *at = next_highlight(0, &device); at;
         at = next_highlight(at->order, &device)) {
        add_point(ledger, device, at);
        if (at == &stretch.devices[device]->slot.read)
            add(&stretch.devices[device]->reading);
    }
    for (device = 0; device < VLMT_MAX_DEVICES; device++) {
        struct figures *figures = stretch.devices[device];
        struct ledger_device *own = &ledger->devices[device];
        if (!figures)
            continue;
        if (own->changes != figures->last_changes || figures->slot.read.order) {
            struct highlight last = present(ledger, device, 0);
            add_point(ledger, device, &last);
            memset(&figures->slot, 0, sizeof figures->slot);
        }
        figures->last_changes = own->changes;
        own->least_pinned_bytes = own->usage.pinned_bytes;
    }
    uint64_t span_us = ledger->now.time_us / SLOT_SHARE;
    stretch.slot_end_us = ledger->now.time_us + (span_us > LEAST_SLOT_US ? span_us : LEAST_SLOT_US);
}

/* Returns NULL without memory. */
static struct figures *figures_of(uint64_t device)
{
    if (device < VLMT_MAX_DEVICES && !stretch.devices[device]) {
        stretch.devices[device] = calloc(1, sizeof(struct figures));
        stretch.is_spoilt = true;
    }
    return device < VLMT_MAX_DEVICES ? stretch.devices[device] : NULL;
}

static void see_held(const struct ledger *ledger, uint32_t device, uint8_t label)
{
    struct figures *figures = stretch.devices[device];
    const struct usage *usage = &ledger->devices[device].usage;
    if (!usage_exceeds(usage, &figures->slot.most_held.usage))
        return;
    figures->slot.most_held = present(ledger, device, label);
    if (usage_exceeds(usage, &figures->peak)) {
        figures->peak = *usage;
        stretch.flags |= VLMT_HAS_PEAK;
    }
}

static void see_allocation(const struct ledger *ledger, uint32_t device, struct label label,
                           uint64_t bytes)
{
    struct figures *figures = stretch.devices[device];
    const struct usage *usage = &ledger->devices[device].usage;
    uint64_t phase_bytes = usage->phase_bytes[label.phase];
    uint8_t code = (uint8_t)(1 + label.stage * VLMT_PHASE_CODES + label.phase);
    int stage = label.stage == STAGE_SERVE;
    if (!(stretch.seen_phases[label.stage] >> label.phase & 1) || stage_is_start_up(label.stage) ||
        phase_is_weights(label.phase))
        stretch.flags |= VLMT_IS_EVENTFUL;
    stretch.seen_phases[label.stage] |= 1U << label.phase;

    see_held(ledger, device, code);
    if (usage_in_use(usage) > usage_in_use(&figures->slot.most_used[stage].usage))
        figures->slot.most_used[stage] = present(ledger, device, code);
    if (phase_bytes > figures->peak_bytes[stage][label.phase]) {
        figures->peak_bytes[stage][label.phase] = phase_bytes;
        figures->slot.peaks[stage][label.phase] = present(ledger, device, code);
    }
    if (phase_bytes >= bytes && phase_bytes - bytes < figures->floor_bytes[label.phase])
        figures->floor_bytes[label.phase] = phase_bytes - bytes;
}

/* A program may ask all the time. Of answers that say the same, only a slot's last is kept. */
static void see_reading(struct ledger *ledger, const struct record *record)
{
    uint32_t device = (uint32_t)record->reading.device;
    struct figures *figures = stretch.devices[device];
    uint64_t beyond_bytes = record->reading.total_bytes - record->reading.free_bytes -
                            ledger->devices[device].usage.held_bytes;
    if (beyond_bytes != figures->beyond_bytes) {
        end_slot(ledger);
        add(record);
    } else {
        figures->slot.read = present(ledger, device, 0);
    }
    figures->reading = *record;
    figures->beyond_bytes = beyond_bytes;
}

static uint64_t flags_of(const struct record *record)
{
    switch (record->type) {
    case VLMT_FAILURE:
        return VLMT_HAS_FAILURE;
    case VLMT_RAISE:
        return record->raise.refusal ? VLMT_IS_EVENTFUL : VLMT_HAS_RAISE;
    case VLMT_PASS:
        return VLMT_HAS_PASS;
    case VLMT_DEVICE:
    case VLMT_RULES:
    case VLMT_CONTEXT:
    case VLMT_CONTEXT_END:
    case VLMT_CHECKPOINT:
    case VLMT_MODEL_FILE:
    case VLMT_LOAD:
        return VLMT_IS_EVENTFUL;
    default: /* the first epoch has no second copy of its definitions */
        return record_is_definition(record) && !landmarks.epoch ? VLMT_IS_EVENTFUL : 0;
    }
}

static void see_other(struct ledger *ledger, const struct record *record, uint64_t thread_id)
{
    uint32_t device = (uint32_t)record_device(record);
    bool has_device = record_has_flag(record->type, RECORD_USES_DEVICE) && figures_of(device);
    stretch.flags |= flags_of(record);
    stretch.marks += record->type == VLMT_MARK;
    if (record_has_flag(record->type, RECORD_IS_SAMPLE)) {
        end_slot(ledger);
        add_time(ledger->now.time_us);
        add(record);
    } else if (has_device && record_is_reading(record)) {
        see_reading(ledger, record);
    } else if (has_device && record->type == VLMT_ALLOC &&
               !memory_is_on_host(record->alloc.memory) &&
               !ledger_is_segment(ledger, record->alloc.memory, record->alloc.stack)) {
        see_allocation(ledger, device, ledger_label(ledger, record->alloc.stack, thread_id),
                       record->alloc.bytes);
    } else if (has_device) {
        see_held(ledger, device, 0);
        if (record->type == VLMT_GRAPH_MEMORY &&
            ledger->devices[device].usage.phase_bytes[PHASE_CUDA_GRAPHS] >
                stretch.devices[device]->highest_bytes[PHASE_CUDA_GRAPHS]) {
            stretch.devices[device]->highest_bytes[PHASE_CUDA_GRAPHS] =
                ledger->devices[device].usage.phase_bytes[PHASE_CUDA_GRAPHS];
            stretch.flags |= VLMT_IS_EVENTFUL;
        }
    }
}

void highlights_see(struct ledger *ledger, const struct record *record, uint64_t thread_id)
{
    stretch.order++;
    if (record->type == VLMT_TENSOR && figures_of(record->tensor.device))
        see_allocation(ledger, (uint32_t)record->tensor.device, ledger->last_label,
                       record->tensor.bytes);
    else if (record->type != VLMT_TENSOR_FREE)
        see_other(ledger, record, thread_id);
    if (ledger->now.time_us >= stretch.slot_end_us)
        end_slot(ledger);
}

/* How far a phase rose above its floor tells of the largest pass, whatever has piled up below. */
static void end_figures(struct figures *figures, const struct ledger_device *device)
{
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        uint64_t one = figures->peak_bytes[0][phase], other = figures->peak_bytes[1][phase];
        uint64_t bytes = one > other ? one : other;
        uint64_t rise_bytes =
            bytes > figures->floor_bytes[phase] ? bytes - figures->floor_bytes[phase] : 0;
        if (bytes > figures->highest_bytes[phase]) {
            figures->highest_bytes[phase] = bytes;
            stretch.flags |= (uint64_t)VLMT_HAS_PHASE_PEAK << phase;
        }
        if (rise_bytes > figures->rise_bytes[phase] + figures->rise_bytes[phase] / RISE_SHARE) {
            figures->rise_bytes[phase] = rise_bytes;
            stretch.flags |= VLMT_HAS_RISE;
        }
        figures->floor_bytes[phase] = UINT64_MAX;
    }
    memset(figures->peak_bytes, 0, sizeof figures->peak_bytes);
    figures->first_changes = device->changes;
    figures->weights_bytes = usage_weights(&device->usage);
}

struct summary highlights_end(struct ledger *ledger)
{
    uint64_t devices = 0, now_us = ledger->now.time_us;
    uint64_t oddities = ledger->orphan_tensors + ledger->unknown_frees + ledger->is_inexact;
    end_slot(ledger);
    add_time(now_us);
    for (uint32_t device = 0; device < VLMT_MAX_DEVICES; device++) {
        struct figures *figures = stretch.devices[device];
        if (!figures)
            continue;
        devices |= (uint64_t)(figures->first_changes != ledger->devices[device].changes) << device;
        end_figures(figures, &ledger->devices[device]);
    }
    /* The first such oddity is all that a report tells of. */
    stretch.flags |= (oddities && !stretch.oddities) || ledger->is_inexact ? VLMT_IS_EVENTFUL : 0;
    if (stretch.is_spoilt) {
        stretch.flags |= VLMT_IS_EVENTFUL;
        stretch.size = 0;
    }
    struct summary summary = {{VLMT_STRETCH, .stretch = {.start_us = stretch.start_us,
                                                         .end_us = now_us,
                                                         .flags = stretch.flags,
                                                         .devices = devices,
                                                         .marks = stretch.marks,
                                                         .labels_sum = ledger->catalog.labels_sum}},
                              stretch.records,
                              stretch.size};
    if (!stretch.records)
        stretch.records = malloc(MAX_BYTES);
    stretch.is_open = true;
    stretch.is_spoilt = !stretch.records;
    stretch.oddities = oddities;
    stretch.flags = stretch.marks = stretch.size = 0;
    stretch.start_us = stretch.time_us = now_us;
    return summary;
}
