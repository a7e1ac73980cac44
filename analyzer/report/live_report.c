/* Applies the engine's cap to what was measured. */
#include "analyzer/report/live_report.h"

#include <math.h>

#include "analyzer/base/times.h"

/* A time of 0 is never. */
static bool is_tighter(const struct live_row *row, const struct live_row *other)
{
    return row->time_left_us != other->time_left_us
               ? row->time_left_us - 1 < other->time_left_us - 1
               : row->headroom_bytes < other->headroom_bytes;
}

static struct live_row row_of(const struct live_gpu *gpu, struct engine_cap cap)
{
    uint64_t total_bytes = gpu->gpu->total_bytes;
    struct live_row row = {gpu, headroom_bytes(gpu->room, cap, total_bytes),
                           .least_headroom_bytes =
                               headroom_bytes(gpu->last_minute.room, cap, total_bytes)};
    if (gpu->bytes_a_minute && total_bytes)
        row.time_left_us =
            1 + (uint64_t)(fmin((double)row.headroom_bytes / (double)gpu->bytes_a_minute, 1e9) *
                           60 * SECOND_US);
    return row;
}

struct live_report live_report_make(struct live *live, const struct postmortem *passes)
{
    static const struct scaling unknown;
    static const struct model no_model;
    struct live_report report = {.view = live_view(live)};
    struct launch_config setup =
        launch_config_learn(report.view.replay, passes ? passes->model.type : "");
    struct engine_cap cap = engine_cap_of(&setup, report.view.replay);
    FOR_EACH (gpu, report.view.gpus)
        *LIST_ADD(report.rows) = row_of(gpu, cap);
    FOR_EACH (row, report.rows) {
        const struct replay_gpu *gpu = row->gpu->gpu;
        if (!report.tightest || is_tighter(row, report.tightest))
            report.tightest = row;
        if (gpu->total_bytes)
            headroom_add(&report.headroom, gpu, row->headroom_bytes, row->least_headroom_bytes,
                         passes && report.view.running_count &&
                                 gpu->index < passes->outlook.gpus.count
                             ? &passes->outlook.gpus.items[gpu->index].scaling
                             : &unknown,
                         &setup, passes ? &passes->model : &no_model);
    }
    return report;
}

bool live_report_has_outgrown(const struct live_report *report, const struct postmortem *passes)
{
    FOR_EACH (gpu, report->view.gpus) {
        if (gpu->gpu->index >= passes->summary->gpus.count)
            return true;
        const uint64_t *known = passes->summary->gpus.items[gpu->gpu->index].peak_phase_bytes;
        for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
            if (phase_is_activations(phase) &&
                gpu->last_minute.phase_bytes[phase] > known[phase] + known[phase] / 4 + MIB)
                return true;
    }
    return false;
}
