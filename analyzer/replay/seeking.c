/* The choice is made from the summaries' heads. */
#include "analyzer/replay/seeking.h"

#include "analyzer/replay/replay.h"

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
