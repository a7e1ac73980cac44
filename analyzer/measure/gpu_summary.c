/* Follows the steps that name a GPU. */
#include "analyzer/measure/gpu_summary.h"

#include "analyzer/measure/allocation.h"
#include "common/format/traits.h"

static void see_peaks(struct gpu_summary *gpu, const struct step *step)
{
    const struct usage *usage = step->usage;
    if (usage_exceeds(usage, &gpu->peak) ||
        (!gpu->peak.held_bytes && step->record->type == VLMT_READING)) {
        gpu->peak = *usage;
        gpu->peak_step = step->number;
        gpu->peak_us = step->time_us;
        gpu->is_peak_early = !gpu->has_started && usage->phase_bytes[PHASE_KV_CACHE] < 128 * MIB;
        gpu->started_peak_step = gpu->started_peak_us = 0;
    }
    if (gpu->has_started && gpu->is_peak_early &&
        usage->phase_bytes[PHASE_KV_CACHE] > gpu->peak.phase_bytes[PHASE_KV_CACHE] &&
        usage_exceeds(usage, &gpu->started_peak)) {
        gpu->started_peak = *usage;
        gpu->started_peak_step = step->number;
        gpu->started_peak_us = step->time_us;
    }
}

static inline void see_phase(struct gpu_summary *gpu, const struct step *step, enum phase phase)
{
    if (step->usage->phase_bytes[phase] > gpu->peak_phase_bytes[phase]) {
        gpu->peak_phase_bytes[phase] = step->usage->phase_bytes[phase];
        gpu->peak_phase_steps[phase] = step->number;
    }
}

static void note_last(struct failure *last, const struct allocation *allocation)
{
    const struct step *step = allocation->step;
    if (last->process != step->process) {
        uint32_t ordinal = (uint32_t)record_device(step->record);
        if (last->step &&
            2 * step->process->ledger->devices[ordinal].usage.held_bytes < step->usage->held_bytes)
            return;
        *last = (struct failure){.process = step->process, .gpu = step->gpu, .ordinal = ordinal};
    }
    last->step = step->number;
    last->time_us = step->time_us;
    last->stack = allocation->stack;
    last->label = allocation->label;
}

/* Weights may turn out to be a tower's, or change hands, with no allocation in their new phase. */
static void see_allocation(struct gpu_summary *gpu, const struct allocation *allocation)
{
    const struct step *step = allocation->step;
    enum phase phase = allocation->label.phase;
    see_phase(gpu, step, phase);
    if (phase_is_weights(phase) || phase_is_weights(gpu->last_phase))
        for (enum phase other = 0; other < PHASE_COUNT; other++)
            if (phase_is_weights(other))
                see_phase(gpu, step, other);
    gpu->last_phase = phase;
    note_last(&gpu->last_allocation, allocation);

    uint64_t used_bytes = usage_in_use(step->usage);
    keep_larger(&gpu->peak_used_bytes, used_bytes);
    if (stage_is_start_up(allocation->label.stage)) {
        keep_larger(&gpu->warm_up_vision_bytes,
                    phase == PHASE_VISION_ACTIVATIONS ? step->usage->phase_bytes[phase] : 0);
    } else if (!phase_is_weights(phase) &&
               used_bytes + gpu->gauge.beyond_bytes >
                   usage_in_use(&gpu->busiest) + gpu->busiest_beyond_bytes) {
        gpu->busiest = *step->usage;
        gpu->busiest_beyond_bytes = gpu->gauge.beyond_bytes;
    }
}

static void move_query(struct gpu_summary *gpu, const struct step *step)
{
    gpu->query_step = step->number;
    gpu->query_us = step->time_us;
    gpu->queried_bytes = usage_in_use(step->usage);
}

static void see_start_up(struct gpu_summary *gpu, const struct step *step)
{
    const struct record *record = step->record;
    if (record_is_reading(record) && record->reading.stack) {
        move_query(gpu, step);
        gpu->query_process = step->process->original;
        gpu->query_stack = (uint32_t)record->reading.stack;
        gpu->has_grown_since = false;
    } else if (!gpu->has_started && (record->type == VLMT_TENSOR || record->type == VLMT_ALLOC)) {
        struct label label =
            catalog_label(&step->process->ledger->catalog,
                          record->type == VLMT_TENSOR ? record->tensor.stack : record->alloc.stack);
        gpu->has_started = label.stage == STAGE_SERVE ||
                           (label.phase == PHASE_KV_CACHE && label.stage <= STAGE_LOAD &&
                            step->usage->phase_bytes[PHASE_KV_CACHE] > 64 * MIB);
        /* An engine may warm up on a token cache before it settles the real one's size. */
        if (gpu->query_step && (label.stage == STAGE_WARM_UP || label.stage == STAGE_CAPTURE))
            move_query(gpu, step);
        gpu->has_grown_since |= usage_in_use(step->usage) > gpu->queried_bytes + 256 * MIB;
    }
}

static void see(struct observer *observer, const struct step *step)
{
    gpu_summary_list *gpus = observer->subject;
    if (!step->gpu)
        return;
    while (gpus->count <= step->gpu->index)
        *LIST_ADD(*gpus) =
            (struct gpu_summary){.peak_step = step->number, .peak_us = step->time_us};
    struct gpu_summary *gpu = &gpus->items[step->gpu->index];
    struct allocation allocation;
    gauge_see(&gpu->gauge, step);
    see_peaks(gpu, step);
    if (allocation_read(&allocation, step) && !allocation.has_failed)
        see_allocation(gpu, &allocation);
    else if (step->record->type == VLMT_GRAPH_MEMORY)
        see_phase(gpu, step, PHASE_CUDA_GRAPHS);
    see_start_up(gpu, step);
}

static void end(struct observer *observer, struct replay *replay)
{
    gpu_summary_list *gpus = observer->subject;
    for (size_t i = 0; i < gpus->count; i++)
        gpus->items[i].last = replay->gpus.items[i]->last;
}

struct observer gpu_summary_observer(gpu_summary_list *gpus)
{
    return (struct observer){gpus, .see = see, .end = end,
                             .interests = SEES_ALLOCATIONS | SEES_THE_REST};
}

struct instant gpu_summary_instant(const struct gpu_summary *gpu, struct moment moment)
{
    if (moment.kind == AT_PEAK && moment.is_once_started && gpu->started_peak_step)
        return (struct instant){gpu->started_peak_step, gpu->started_peak_us,
                                gpu->started_peak.held_bytes};
    if (moment.kind == AT_PEAK)
        return (struct instant){gpu->peak_step, gpu->peak_us, gpu->peak.held_bytes};
    return moment.kind == AT_END ? gpu->last : (struct instant){moment.step, moment.time_us, 0};
}

uint64_t gpu_summary_time_us(gpu_summary_list gpus, struct moment moment)
{
    struct instant fullest = {0};
    FOR_EACH (gpu, gpus) {
        struct instant instant = gpu_summary_instant(gpu, moment);
        if (gpu == gpus.items || instant.held_bytes > fullest.held_bytes)
            fullest = instant;
    }
    return fullest.time_us;
}
