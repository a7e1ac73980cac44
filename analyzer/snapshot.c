/* Plays a launch up to a moment, and a little beyond for the nearest reading of free memory. */
#include "analyzer/snapshot.h"

#include <stdlib.h>

#include "common/hash.h"

/* A reading, as what was in use beyond the launch's own allocations. */
struct reading {
    bool exists;
    uint64_t time_us, epoch;
    int64_t beyond_bytes;
};

struct watch {
    struct gpu_snapshot *snapshot;
    uint64_t step;
    bool is_taken, is_settled;
    uint64_t epoch;
    struct reading reading;
    size_t stage_row;
    uint64_t stage_start_bytes;
};

struct tally {
    struct tally_row {
        struct tally_key {
            uint32_t stack, phase;
        } key;
        struct holder holder;
        UT_hash_handle hh;
    } * rows;
    uint32_t ordinal;
};

static void tally_holding(const struct holding *holding, void *argument)
{
    struct tally *tally = argument;
    if (holding->device != tally->ordinal || !holding->bytes)
        return;
    struct tally_key key = {holding->stack, holding->label.phase};
    struct tally_row *row;
    HASH_FIND(hh, tally->rows, &key, sizeof key, row);
    if (!row) {
        row = need(calloc(1, sizeof *row));
        *row = (struct tally_row){key, .holder = {.stack = key.stack, .label = holding->label}};
        HASH_ADD(hh, tally->rows, key, sizeof key, row);
        need(row->hh.tbl);
    }
    row->holder.bytes += holding->bytes;
    row->holder.count++;
}

static int largest_first(const void *left, const void *right)
{
    const struct holder *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->stack, b->stack);
}

static void gather_holders(struct gpu_snapshot *snapshot, const struct replay_gpu *gpu)
{
    for (size_t i = 0; i < gpu->users.count; i++) {
        const struct gpu_user *user = &gpu->users.items[i];
        if (user->process->is_gone)
            continue;
        snapshot->process_count++;
        struct tally tally = {.ordinal = user->ordinal};
        ledger_visit(user->process->ledger, tally_holding, &tally);
        for (struct tally_row *row = tally.rows; row; row = row->hh.next) {
            row->holder.process = snapshot->gpu->users.items[i].process;
            *LIST_ADD(snapshot->holders) = row->holder;
        }
        HASH_FREE_ALL(tally.rows);
    }
    LIST_SORT(snapshot->holders, largest_first);
}

static void end_stage(struct watch *watch, uint64_t used_bytes)
{
    if (watch->snapshot->stages.count)
        watch->snapshot->stages.items[watch->stage_row].change_bytes +=
            (int64_t)(used_bytes - watch->stage_start_bytes);
    watch->stage_start_bytes = used_bytes;
}

/* `gpu` is NULL if no process has used it yet. */
static void take(struct watch *watch, const struct replay_gpu *gpu, uint64_t time_us)
{
    struct gpu_snapshot *snapshot = watch->snapshot;
    watch->is_taken = true;
    watch->is_settled = !gpu || (watch->reading.exists && watch->reading.time_us == time_us);
    snapshot->time_us = time_us;
    if (!gpu)
        return;
    watch->epoch = gpu->epoch;
    snapshot->usage = replay_usage(gpu);
    end_stage(watch, usage_in_use(&snapshot->usage));
    gather_holders(snapshot, gpu);
}

/* A stage lasts from one of its allocations until the next of another stage. */
static void see_growth(struct watch *watch, const struct step *step, uint64_t stack, uint64_t bytes)
{
    struct gpu_snapshot *snapshot = watch->snapshot;
    struct usage usage = replay_usage(step->gpu);
    uint64_t used_bytes = usage_in_use(&usage);
    struct label label = ledger_label(step->process->ledger, stack, step->thread);

    if (!snapshot->stages.count || label.stage != snapshot->stages.items[watch->stage_row].stage) {
        end_stage(watch, snapshot->stages.count && used_bytes > bytes ? used_bytes - bytes : 0);
        size_t row = 0;
        while (row < snapshot->stages.count && snapshot->stages.items[row].stage != label.stage)
            row++;
        if (row == snapshot->stages.count)
            *LIST_ADD(snapshot->stages) =
                (struct stage_growth){label.stage, .start_us = step->time_us};
        watch->stage_row = row;
    }

    /* PyTorch's new segment is wholly "in use" only until its first tensor is reported. */
    if (step->record->type == VLMT_ALLOC && step->process->ledger->counts.tensors)
        return;
    struct stage_growth *growth = &snapshot->stages.items[watch->stage_row];
    if (used_bytes > growth->peak_bytes)
        growth->peak_bytes = used_bytes;
    if (label.stage != STAGE_OTHER && label.stage != STAGE_SERVE &&
        usage.phase_bytes[label.phase] > snapshot->startup_peak_bytes[label.phase])
        snapshot->startup_peak_bytes[label.phase] = usage.phase_bytes[label.phase];
}

static void see_reading(struct watch *watch, const struct step *step)
{
    const struct record *record = step->record;
    struct usage usage = replay_usage(step->gpu);
    struct reading reading = {
        .exists = true,
        .time_us = step->time_us,
        .epoch = step->gpu->epoch,
        .beyond_bytes = (int64_t)(record->reading.total_bytes - record->reading.free_bytes) -
                        (int64_t)usage.held_bytes,
    };
    /* A context that came or went between a reading and the moment spoils the reading. */
    uint64_t then_us = watch->snapshot->time_us;
    const struct reading *earlier = &watch->reading;
    bool is_nearer = reading.time_us - then_us < then_us - earlier->time_us;
    if (!watch->is_taken || !earlier->exists ||
        (reading.epoch == watch->epoch && (is_nearer || earlier->epoch != watch->epoch)))
        watch->reading = reading;
    watch->is_settled = watch->is_taken;
}

static void see(struct watch *watch, const struct step *step)
{
    const struct record *record = step->record;
    if (record_is_reading(record) && !watch->is_settled)
        see_reading(watch, step);
    else if (record->type == VLMT_TENSOR && !watch->is_taken)
        see_growth(watch, step, record->tensor.stack, record->tensor.bytes);
    else if (record->type == VLMT_ALLOC && !watch->is_taken &&
             !memory_is_on_host(record->alloc.memory))
        see_growth(watch, step, record->alloc.stack, record->alloc.bytes);
}

static void balance(struct gpu_snapshot *snapshot, const struct reading *reading)
{
    int64_t held = (int64_t)snapshot->usage.held_bytes;
    int64_t beyond = reading->beyond_bytes;
    /* Less is in use than the launch holds. Managed pages may be off the GPU; for the rest, the
     * reading raced with another thread. */
    if (beyond < -(int64_t)snapshot->usage.managed_bytes)
        beyond = -(int64_t)snapshot->usage.managed_bytes;
    if (!snapshot->total_bytes)
        snapshot->total_bytes = (uint64_t)held;
    int64_t total = (int64_t)snapshot->total_bytes;

    int64_t available = total - held - beyond;
    if (available < 0 && !snapshot->usage.managed_bytes && beyond > 0)
        beyond = beyond + available > 0 ? beyond + available : 0; /* the reading is out of date */
    snapshot->is_free_measured = reading->exists;
    snapshot->free_bytes = available > 0 ? (uint64_t)available : 0;
    snapshot->untracked_bytes = beyond > 0 ? (uint64_t)beyond : 0;
    snapshot->oversubscribed_bytes =
        (uint64_t)held + snapshot->untracked_bytes + snapshot->free_bytes - (uint64_t)total;

    FOR_EACH (growth, snapshot->stages)
        if (growth->change_bytes > (int64_t)growth->peak_bytes)
            growth->peak_bytes = (uint64_t)growth->change_bytes;
}

static uint64_t last_step_by(const struct survey *survey, uint64_t time_us)
{
    struct replay *replay = replay_new(survey->launch, survey->rules_text);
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

static bool are_settled(const struct watch *watches, size_t count)
{
    while (count && watches[count - 1].is_settled)
        count--;
    return !count;
}

struct gpu_snapshot *snapshot_take(const struct survey *survey, struct moment moment)
{
    size_t count = survey->gpus.count;
    struct gpu_snapshot *snapshots = keep_zeroed(count, sizeof *snapshots);
    struct watch *watches = keep_zeroed(count, sizeof *watches);
    if (moment.kind == AT_TIME)
        moment.step = last_step_by(survey, moment.time_us);
    for (size_t i = 0; i < count; i++) {
        const struct gpu_history *history = &survey->gpus.items[i];
        snapshots[i].gpu = survey->replay->gpus.items[i];
        snapshots[i].total_bytes = history->total_bytes;
        watches[i].snapshot = &snapshots[i];
        watches[i].step = moment.kind == AT_PEAK  ? history->peak_step
                          : moment.kind == AT_END ? history->last_step
                                                  : moment.step;
    }

    struct replay *replay = replay_new(survey->launch, survey->rules_text);
    uint64_t due = take_due(watches, count, replay, 0, moment.time_us);
    for (struct step step; replay_step(replay, &step);) {
        if (step.gpu && step.gpu->index < count)
            see(&watches[step.gpu->index], &step);
        if (step.number == due)
            due = take_due(watches, count, replay, due,
                           moment.kind == AT_TIME ? moment.time_us : step.time_us);
        if (due == UINT64_MAX && are_settled(watches, count))
            break;
    }
    replay_free(replay);
    for (size_t i = 0; i < count; i++)
        balance(&snapshots[i], &watches[i].reading);
    return snapshots;
}
