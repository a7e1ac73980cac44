/* Launches that share a GPU each see the others as untracked. */
#include "analyzer/monitor/readings.h"

#include <stdio.h>
#include <string.h>

/* Returns NULL if there are too many. */
static struct gpu_readings *row_of(struct readings *readings, const struct replay_gpu *gpu)
{
    struct gpu_readings fresh = {.ordinal = gpu->ordinal};
    snprintf(fresh.uuid, sizeof fresh.uuid, "%s", clip(gpu->uuid, sizeof fresh.uuid - 1));
    for (struct gpu_readings *row = readings->gpus; row < readings->gpus + readings->count; row++)
        if (!strcmp(row->uuid, fresh.uuid) && (*fresh.uuid || row->ordinal == fresh.ordinal))
            return row;
    if (readings->count == READINGS_MAX_GPUS)
        return NULL;
    readings->gpus[readings->count] = fresh;
    return &readings->gpus[readings->count++];
}

void readings_begin(struct readings *readings)
{
    readings->is_tracing = false;
    for (struct gpu_readings *row = readings->gpus; row < readings->gpus + readings->count; row++) {
        struct gpu_readings fresh = {.ordinal = row->ordinal,
                                     .failures = row->retired_failures,
                                     .retired_failures = row->retired_failures};
        memcpy(fresh.uuid, row->uuid, sizeof fresh.uuid);
        *row = fresh;
    }
}

static void add_row(struct gpu_readings *row, const struct live_row *own, bool is_running)
{
    const struct live_gpu *gpu = own->gpu;
    /* What a launch that has ended knew of the rest of the GPU is out of date. */
    if (!row->is_followed || (is_running && !row->has_running_launch)) {
        row->total_bytes = gpu->gpu->total_bytes;
        row->free_bytes = gpu->free_bytes;
        row->headroom_bytes = own->headroom_bytes;
    } else if (is_running) {
        row->free_bytes = smaller(row->free_bytes, gpu->free_bytes);
        row->headroom_bytes = smaller(row->headroom_bytes, own->headroom_bytes);
    }
    row->least_headroom_bytes = smaller(own->least_headroom_bytes,
                                        row->is_followed ? row->least_headroom_bytes : UINT64_MAX);
    row->cached_bytes += gpu->usage.cached_bytes;
    uint64_t known_bytes = row->cached_bytes + row->free_bytes;
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        uint64_t peak_bytes = gpu->last_minute.phase_bytes[phase];
        /* Two that run add up; a launch and its restart do not. */
        row->peak_phase_bytes[phase] =
            larger(row->peak_phase_bytes[phase] + gpu->usage.phase_bytes[phase],
                   peak_bytes + (is_running ? row->phase_bytes[phase] : 0));
        known_bytes += row->phase_bytes[phase] += gpu->usage.phase_bytes[phase];
    }
    row->untracked_bytes = less_by(row->total_bytes, known_bytes);
    row->failures += gpu->failures;
    row->was_starting |= gpu->was_starting;
    row->has_running_launch |= is_running;
    row->is_followed = true;
}

void readings_add(struct readings *readings, const struct live_report *report)
{
    FOR_EACH (process, report->view.replay->processes)
        readings->is_tracing |=
            trace_is_live(process->trace) && !(process->trace->header.ending & VLMT_STOPPED);
    FOR_EACH (own, report->rows) {
        struct gpu_readings *row = row_of(readings, own->gpu->gpu);
        if (row)
            add_row(row, own, report->view.running_count);
    }
}

void readings_retire(struct readings *readings, const struct live_report *report)
{
    FOR_EACH (gpu, report->view.gpus) {
        struct gpu_readings *row = row_of(readings, gpu->gpu);
        if (row)
            row->retired_failures += gpu->failures;
    }
}
