/* The choice is made from the summaries' heads, and checked as the replay goes. */
#include "analyzer/replay/seeking.h"

#include "analyzer/replay/replay.h"
#include "common/format/traits.h"

enum {
    LEAST_TRACE_BYTES = 8 << 20, /* of records */
    MOST_RISES = 6,
    MOST_TRIES = 4,
};

/* A pass may begin in the stretch before, and end in the one after. */
static void want_around(stretch_list stretches, size_t index)
{
    for (size_t i = less_by(index, 1); i <= index + 1 && i < stretches.count; i++)
        stretches.items[i].is_skipped = false;
}

void seeking_begin(struct replay *replay)
{
    FOR_EACH (process, replay->processes) {
        if (process->trace->header.version < 2 ||
            trace_record_bytes(process->trace) < LEAST_TRACE_BYTES)
            continue;
        stretch_list stretches = process->reader.stretches = trace_stretches(process->trace);
        FOR_EACH (stretch, stretches)
            stretch->is_skipped =
                stretch->can_skip && !(stretch->head.stretch.flags & VLMT_IS_EVENTFUL);
        for (size_t i = 0; i < stretches.count; i++)
            if (stretches.items[i].head.stretch.flags & VLMT_HAS_FAILURE)
                want_around(stretches, i);
    }
}

void seeking_want_time(struct replay *replay, uint64_t time_us)
{
    FOR_EACH (process, replay->processes) {
        uint64_t own_us = less_by(time_us, process->trace->header.start_time_us);
        FOR_EACH (stretch, process->reader.stretches)
            if (stretch->head.stretch.start_us <= own_us && own_us <= stretch->head.stretch.end_us)
                stretch->is_skipped = false;
    }
}

void seeking_want_report(struct replay *replay, uint64_t mark_count)
{
    const uint64_t last_ones =
        VLMT_HAS_PEAK | VLMT_HAS_RAISE | ~(uint64_t)(VLMT_HAS_PHASE_PEAK - 1);
    FOR_EACH (process, replay->processes) {
        stretch_list stretches = process->reader.stretches;
        uint64_t wanted = last_ones, marks = mark_count, rises = 0;
        for (size_t i = stretches.count; i--;) {
            struct stretch *stretch = &stretches.items[i];
            uint64_t flags = stretch->head.stretch.flags;
            bool is_rise = flags & VLMT_HAS_RISE && rises++ < MOST_RISES;
            if (flags & wanted || is_rise || (marks && stretch->head.stretch.marks))
                stretch->is_skipped = false;
            if (is_rise && rises == 1)
                want_around(stretches, i);
            wanted &= ~flags;
            marks = less_by(marks, stretch->head.stretch.marks);
        }
    }
}

static void take_back(struct replay *replay, struct stretch *stretch)
{
    replay->has_skipped_too_much |= stretch->is_skipped;
    stretch->is_skipped = false;
}

void seeking_want_step(struct replay *replay, const struct replay_gpu *gpu, uint64_t step)
{
    FOR_EACH (user, gpu->users)
        FOR_EACH (stretch, user->process->reader.stretches)
            if (stretch->first_step <= step && step <= stretch->last_step &&
                stretch->head.stretch.devices >> user->ordinal & 1)
                take_back(replay, stretch);
}

struct replay *seeking_try_again(struct replay *replay)
{
    if (!replay->has_skipped_too_much)
        return NULL;
    struct replay *next = replay_new(replay->launch);
    next->tries = replay->tries + 1;
    FOR_EACH (process, replay->processes)
        if (next->tries < MOST_TRIES)
            next->processes.items[process->index].reader.stretches = process->reader.stretches;
    replay_free(replay);
    return next;
}

/* Counts what other processes have done to the GPUs that a stretch changes. */
static uint64_t changes_by_others(const struct replay_process *process, uint64_t devices)
{
    uint64_t count = 0;
    for (; devices; devices &= devices - 1) {
        const struct replay_gpu *gpu = process->gpus[__builtin_ctzll(devices)];
        for (size_t i = 0; gpu && i < gpu->users.count; i++) {
            const struct gpu_user *user = &gpu->users.items[i];
            const struct ledger_device *device = &user->process->ledger->devices[user->ordinal];
            if (user->process != process)
                count += device->changes + (user->process->is_gone && device->usage.held_bytes);
        }
    }
    return count;
}

/* The peak of a sum is at no process's own peak, if two of them change at once. */
static void end_stretch(struct replay *replay, struct replay_process *process)
{
    struct stretch *stretch = process->skipped;
    if (!stretch || process->original != process)
        return;
    stretch->last_step = replay->steps;
    if (changes_by_others(process, stretch->head.stretch.devices) != process->others_changes)
        take_back(replay, stretch);
}

static void begin_stretch(struct replay *replay, struct replay_process *process)
{
    struct stretch *stretch = process->skipped = process->reader.summarised;
    if (stretch->head.stretch.flags & VLMT_HAS_PASS)
        process->raised = (struct raised){0};
    if (process->original != process)
        return;
    stretch->first_step = replay->steps;
    process->others_changes = changes_by_others(process, stretch->head.stretch.devices);
    /* Under other rules than the tracer's, a summary has the wrong phases. */
    if (stretch->head.stretch.labels_sum != process->ledger->catalog.labels_sum) {
        replay->has_skipped_too_much = true;
        process->reader.stretches = (stretch_list){0};
    }
}

void seeking_before(struct replay *replay, struct replay_process *process)
{
    struct record *record = &process->next;
    bool is_of_summary = record_traits(record->type)->role == RECORD_SUMMARY;
    if (is_of_summary && !process->reader.summarised) {
        *record = (struct record){.type = VLMT_TICK};
    } else if (record->type == VLMT_STRETCH || record->type == VLMT_STATE) {
        end_stretch(replay, process);
        if (record->type == VLMT_STRETCH)
            begin_stretch(replay, process);
    } else if (is_of_summary) {
        ledger_take_summary(process->ledger, record);
    }
}

void seeking_after(struct replay_process *process)
{
    if (process->next.type == VLMT_STATE_END)
        process->skipped = NULL;
}
