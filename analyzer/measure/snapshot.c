/* Plays a launch up to a moment, and a little beyond for the nearest reading of free memory. */
#include "analyzer/measure/snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/measure/holders.h"

const char *const moment_names[] = {[AT_DEFAULT] = "",
                                    [AT_FAILURE] = "failure",
                                    [AT_PEAK] = "peak",
                                    [AT_END] = "end",
                                    [AT_TIME] = "time"};

/* A reading, as what was in use beyond the launch's own allocations. */
struct reading {
    bool exists;
    uint64_t time_us, context_changes;
    int64_t beyond_bytes;
};

struct watch {
    struct gpu_snapshot *snapshot;
    uint64_t step;
    bool is_taken, is_settled;
    uint64_t context_changes;
    struct reading reading;
    struct neighbour_set neighbours;
};

/* `gpu` is NULL if no process has used it yet. */
static void take(struct watch *watch, struct replay_gpu *gpu, uint64_t time_us)
{
    struct gpu_snapshot *snapshot = watch->snapshot;
    watch->is_taken = true;
    watch->is_settled = !gpu || (watch->reading.exists && watch->reading.time_us == time_us);
    snapshot->time_us = time_us;
    snapshot->step = watch->step;
    if (!gpu)
        return;
    watch->context_changes = gpu->context_changes;
    snapshot->usage = *replay_usage(gpu);
    holders_gather(snapshot, gpu);
}

static void see_reading(struct watch *watch, const struct step *step)
{
    const struct record *record = step->record;
    struct usage usage = *replay_usage(step->gpu);
    struct reading reading = {
        .exists = true,
        .time_us = step->time_us,
        .context_changes = step->gpu->context_changes,
        .beyond_bytes = (int64_t)(record->reading.total_bytes - record->reading.free_bytes) -
                        (int64_t)usage.held_bytes,
    };
    if (!watch->snapshot->first_reading_us) {
        watch->snapshot->first_reading_us = step->time_us;
        watch->snapshot->first_beyond_bytes =
            reading.beyond_bytes > 0 ? (uint64_t)reading.beyond_bytes : 0;
    }
    /* A context that came or went between a reading and the moment spoils the reading. */
    uint64_t then_us = watch->snapshot->time_us;
    const struct reading *earlier = &watch->reading;
    bool is_nearer = reading.time_us - then_us < then_us - earlier->time_us;
    if (!watch->is_taken || !earlier->exists ||
        (reading.context_changes == watch->context_changes &&
         (is_nearer || earlier->context_changes != watch->context_changes)))
        watch->reading = reading;
    watch->is_settled = watch->is_taken;
}

static int largest_first(const void *left, const void *right)
{
    const struct neighbour *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->pid, b->pid);
}

/* A list is written when it changes, so the last one holds; or the first, if none came before. */
static void see_neighbours(struct watch *watch, const struct step *step)
{
    struct gpu_snapshot *snapshot = watch->snapshot;
    bool is_trusted = step->record->neighbours.is_trusted;
    if (snapshot->others_view == OTHERS_KNOWN && (watch->is_taken || !is_trusted))
        return;
    snapshot->others_view = is_trusted ? OTHERS_KNOWN : OTHERS_MISNAMED;
    watch->neighbours = step->process->host_samples.neighbours;
}

static void sort_neighbours(struct watch *watch, const struct replay *replay)
{
    struct gpu_snapshot *snapshot = watch->snapshot;
    for (size_t i = 0; i < watch->neighbours.count; i++) {
        const struct neighbour *neighbour = &watch->neighbours.items[i];
        bool is_ours = false;
        FOR_EACH (process, replay->processes)
            is_ours |= process->trace->header.pid == neighbour->pid &&
                       !strcmp(process->host, snapshot->gpu->host);
        neighbour_list *list = is_ours ? &snapshot->siblings : &snapshot->others;
        *LIST_ADD(*list) = *neighbour;
        snapshot->others_bytes += is_ours ? 0 : neighbour->bytes;
        if (!is_ours && !neighbour->bytes)
            snapshot->others_view = OTHERS_UNLISTED;
    }
    if (snapshot->others_view != OTHERS_KNOWN)
        snapshot->others_bytes = 0;
    LIST_SORT(snapshot->others, largest_first);
}

static void see(struct watch *watch, const struct step *step)
{
    const struct record *record = step->record;
    if (record_is_reading(record) && !watch->is_settled)
        see_reading(watch, step);
    if (record->type == VLMT_NEIGHBOURS)
        see_neighbours(watch, step);
    if (watch->is_taken)
        return;
    struct gpu_snapshot *snapshot = watch->snapshot;
    struct allocation allocation;
    if (record_is_reading(record)) {
        stages_see_reading(&snapshot->stages, step);
    } else if ((record->type == VLMT_TENSOR || record->type == VLMT_ALLOC ||
                (record_is_out_of_memory(record) && step->number == watch->step)) &&
               allocation_read(&allocation, step)) {
        stages_see(&snapshot->stages, &allocation);
        passes_see(&snapshot->passes, &allocation);
        model_loads_see(&snapshot->loads, &allocation);
    }
}

static void balance(struct gpu_snapshot *snapshot, const struct reading *reading)
{
    int64_t held = (int64_t)snapshot->usage.held_bytes;
    int64_t beyond = reading->exists ? reading->beyond_bytes : (int64_t)snapshot->others_bytes;
    /* Less is in use than the launch holds. Managed pages may be off the GPU; for the rest, the
     * reading raced with another thread. */
    if (beyond < -(int64_t)snapshot->usage.managed_bytes)
        beyond = -(int64_t)snapshot->usage.managed_bytes;
    snapshot->is_total_known = snapshot->total_bytes != 0;
    if (!snapshot->total_bytes)
        snapshot->total_bytes = (uint64_t)held;
    int64_t total = (int64_t)snapshot->total_bytes;

    int64_t available = total - held - beyond;
    if (available < 0 && !snapshot->usage.managed_bytes && beyond > 0)
        beyond = beyond + available > 0 ? beyond + available : 0; /* the reading is out of date */
    uint64_t beyond_bytes = beyond > 0 ? (uint64_t)beyond : 0;
    snapshot->is_free_measured = reading->exists;
    snapshot->free_bytes = available > 0 ? (uint64_t)available : 0;
    snapshot->untracked_bytes = less_by(beyond_bytes, snapshot->others_bytes);
    snapshot->others_bytes = beyond_bytes - snapshot->untracked_bytes;
    snapshot->oversubscribed_bytes =
        (uint64_t)held + beyond_bytes + snapshot->free_bytes - (uint64_t)total;
}

static uint64_t last_step_by(const struct launch_summary *summary, uint64_t time_us)
{
    struct replay *replay = replay_new(summary->launch);
    uint64_t last = 0;
    for (struct step step; replay_step(replay, &step) && step.time_us <= time_us;)
        last = step.number;
    replay_free(replay);
    return last;
}

/* Takes the snapshots that are due, and returns the step of the next. */
static uint64_t take_due(struct watch *watches, size_t count, const struct replay *replay,
                         uint64_t step, uint64_t time_us)
{
    uint64_t next = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        if (!watches[i].is_taken && watches[i].step <= step)
            take(&watches[i], i < replay->gpus.count ? replay->gpus.items[i] : NULL, time_us);
        else if (!watches[i].is_taken && watches[i].step < next)
            next = watches[i].step;
    }
    return next;
}

/* The first list of processes may come a sample later. */
static bool are_settled(const struct watch *watches, size_t count, uint64_t time_us)
{
    for (size_t i = 0; i < count; i++) {
        const struct gpu_snapshot *snapshot = watches[i].snapshot;
        if (!watches[i].is_settled ||
            (snapshot->others_view != OTHERS_KNOWN && time_us < snapshot->time_us + 2 * SECOND_US))
            return false;
    }
    return true;
}

struct gpu_snapshot *snapshot_take(const struct launch_summary *summary, struct moment moment)
{
    size_t count = summary->gpus.count;
    struct gpu_snapshot *snapshots = keep_zeroed(count, sizeof *snapshots);
    struct watch *watches = keep_zeroed(count, sizeof *watches);
    if (moment.kind == AT_TIME)
        moment.step = last_step_by(summary, moment.time_us);
    for (size_t i = 0; i < count; i++) {
        const struct gpu_summary *gpu = &summary->gpus.items[i];
        snapshots[i].gpu = summary->replay->gpus.items[i];
        snapshots[i].total_bytes = gpu->total_bytes;
        watches[i].snapshot = &snapshots[i];
        watches[i].step = moment.kind == AT_PEAK && moment.is_once_started && gpu->started_peak_step
                              ? gpu->started_peak_step
                          : moment.kind == AT_PEAK ? gpu->peak_step
                          : moment.kind == AT_END  ? gpu->last_step
                                                   : moment.step;
    }

    struct replay *replay = replay_new(summary->launch);
    uint64_t due = take_due(watches, count, replay, 0, moment.time_us);
    for (struct step step; replay_step(replay, &step);) {
        if (step.gpu && step.gpu->index < count)
            see(&watches[step.gpu->index], &step);
        if (step.number == due)
            due = take_due(watches, count, replay, due,
                           moment.kind == AT_TIME ? moment.time_us : step.time_us);
        if (due == UINT64_MAX && are_settled(watches, count, step.time_us))
            break;
    }
    replay_free(replay);
    for (size_t i = 0; i < count; i++) {
        sort_neighbours(&watches[i], summary->replay);
        balance(&snapshots[i], &watches[i].reading);
    }
    return snapshots;
}
