/* Follows a replay up to a moment, and a little beyond for the nearest reading of free memory. */
#include "analyzer/measure/snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/base/times.h"

/* A reading, as what was in use beyond the launch's own allocations. */
struct reading {
    bool exists;
    uint64_t time_us, context_changes;
    int64_t beyond_bytes;
};

struct watch {
    struct gpu_snapshot *snapshot;
    bool is_taken, is_settled;
    uint64_t context_changes;
    struct reading reading;
    struct neighbour_set neighbours;
};

typedef LIST(struct watch) watch_list; /* by GPU */

/* `gpu` is NULL if no process has used it yet. */
static void take(struct watch *watch, struct replay_gpu *gpu)
{
    struct gpu_snapshot *snapshot = watch->snapshot;
    watch->is_taken = true;
    watch->is_settled =
        !gpu || (watch->reading.exists && watch->reading.time_us == snapshot->time_us);
    if (!gpu)
        return;
    watch->context_changes = gpu->context_changes;
    snapshot->usage = *gpu_usage(gpu);
    FOR_EACH (user, gpu->users)
        snapshot->process_count += !user->process->is_gone;
    snapshot->holders = holders_gather(gpu);
    stages_end(&snapshot->stages, snapshot->holders);
}

static void see_reading(struct watch *watch, const struct step *step)
{
    const struct record *record = step->record;
    struct reading reading = {
        .exists = true,
        .time_us = step->time_us,
        .context_changes = step->gpu->context_changes,
        .beyond_bytes = (int64_t)(record->reading.total_bytes - record->reading.free_bytes) -
                        (int64_t)step->usage->held_bytes,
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
    if (!watch->is_taken || !snapshot->listed_count)
        snapshot->listed_count = step->record->neighbours.listed;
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
                       !strcmp(process->original->host, snapshot->gpu->host);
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

static void see_allocation(struct gpu_snapshot *snapshot, const struct step *step)
{
    struct allocation allocation;
    if (allocation_read(&allocation, step))
        stages_see(&snapshot->stages, &allocation);
}

static void see_on_gpu(struct watch *watch, const struct step *step)
{
    const struct record *record = step->record;
    if (record->type == VLMT_TENSOR || record->type == VLMT_ALLOC || record->type == VLMT_POINT) {
        if (!watch->is_taken)
            see_allocation(watch->snapshot, step);
    } else if (record->type == VLMT_NEIGHBOURS) {
        see_neighbours(watch, step);
    } else if (record_is_reading(record)) {
        if (!watch->is_settled)
            see_reading(watch, step);
        if (!watch->is_taken)
            stages_see_reading(&watch->snapshot->stages, step);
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
    snapshot->reading_us = reading->time_us;
    snapshot->free_bytes = available > 0 ? (uint64_t)available : 0;
    snapshot->untracked_bytes = less_by(beyond_bytes, snapshot->others_bytes);
    snapshot->others_bytes = beyond_bytes - snapshot->untracked_bytes;
    snapshot->oversubscribed_bytes =
        (uint64_t)held + beyond_bytes + snapshot->free_bytes - (uint64_t)total;
}

static void see_before(struct observer *observer, const struct step *step)
{
    const watch_list *watches = observer->subject;
    if (step->gpu && step->gpu->index < watches->count)
        see_on_gpu(&watches->items[step->gpu->index], step);
}

/* Once all are taken, each waits for a reading. The first list of processes may come a sample
 * later, so from then on any step's time may end the wait. */
static void wait_for_samples(struct observer *observer, uint64_t time_us)
{
    const watch_list *watches = observer->subject;
    unsigned interests = 0;
    FOR_EACH (watch, *watches) {
        if (!watch->is_settled) {
            interests = SEES_THE_REST;
            break;
        }
        if (watch->snapshot->others_view != OTHERS_KNOWN &&
            time_us < watch->snapshot->time_us + 2 * SECOND_US)
            interests = SEES_ALL;
    }
    observer_want(observer, interests);
}

static void see_after(struct observer *observer, const struct step *step)
{
    see_before(observer, step);
    wait_for_samples(observer, step->time_us);
}

/* Takes the snapshots that are due, and returns the step of the next, or 0. */
static uint64_t take_due(struct observer *observer, const struct replay *replay)
{
    const watch_list *watches = observer->subject;
    uint64_t next = 0;
    for (size_t i = 0; i < watches->count; i++) {
        struct watch *watch = &watches->items[i];
        if (watch->snapshot->step == replay->steps)
            take(watch, i < replay->gpus.count ? replay->gpus.items[i] : NULL);
        else if (!watch->is_taken && (!next || watch->snapshot->step < next))
            next = watch->snapshot->step;
    }
    if (!next)
        observer->see = see_after;
    return next;
}

static void begin(struct observer *observer, struct replay *replay)
{
    observer->due_step = take_due(observer, replay);
}

static uint64_t reach(struct observer *observer, struct replay *replay, const struct step *step)
{
    uint64_t next = take_due(observer, replay);
    if (!next)
        wait_for_samples(observer, step->time_us);
    return next;
}

static void end(struct observer *observer, struct replay *replay)
{
    const watch_list *watches = observer->subject;
    FOR_EACH (watch, *watches) {
        sort_neighbours(watch, replay);
        balance(watch->snapshot, &watch->reading);
    }
}

struct gpu_snapshot *snapshots_new(const struct launch_summary *summary, struct moment moment)
{
    struct gpu_snapshot *snapshots = keep_zeroed(summary->gpus.count, sizeof *snapshots);
    for (size_t i = 0; i < summary->gpus.count; i++) {
        const struct replay_gpu *gpu = summary->replay->gpus.items[i];
        struct instant instant = gpu_summary_instant(&summary->gpus.items[i], moment);
        snapshots[i] = (struct gpu_snapshot){gpu, instant.time_us, instant.step,
                                             .total_bytes = gpu->total_bytes};
    }
    return snapshots;
}

struct observer snapshots_observer(struct gpu_snapshot *snapshots, size_t count)
{
    watch_list *watches = keep_zeroed(1, sizeof *watches);
    *watches = (watch_list){keep_zeroed(count, sizeof *watches->items), count};
    for (size_t i = 0; i < count; i++)
        watches->items[i].snapshot = &snapshots[i];
    return (struct observer){watches,           .begin = begin,
                             .see = see_before, .end = end,
                             .reach = reach,    .interests = SEES_ALLOCATIONS | SEES_THE_REST};
}
