/* Plays a launch through once. */
#include "analyzer/measure/launch_summary.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/base/times.h"
#include "common/base/text.h"
#include "common/format/traits.h"

#define OUTCOME_NAME(enumerator, name) name,
const char *const outcome_names[] = {OUTCOMES(OUTCOME_NAME)};

enum {
    MAX_NOTES = 32,
    TIMELINE_SLOTS = 128,
};

static void add_note(struct launch_summary *summary, const char *note, bool is_gap)
{
    summary->is_complete &= !is_gap;
    FOR_EACH (known, summary->notes)
        if (!strcmp(*known, note))
            return;
    if (summary->notes.count < MAX_NOTES)
        *LIST_ADD(summary->notes) = keep_clean(note, strlen(note));
}

static void add_mark(struct launch_summary *summary, const struct step *step)
{
    if (summary->mark_count == SUMMARY_MAX_MARKS) {
        free((char *)summary->marks[0].name);
        memmove(summary->marks, summary->marks + 1, --summary->mark_count * sizeof *summary->marks);
    }
    struct mark *mark = &summary->marks[summary->mark_count++];
    *mark = (struct mark){.name = need(text_clean(step->record->text, step->record->text_bytes)),
                          .time_us = step->time_us,
                          .pid = step->process->trace->header.pid};
    for (int ordinal = 0; ordinal < VLMT_MAX_DEVICES; ordinal++)
        mark->used_bytes += usage_in_use(&step->process->ledger->devices[ordinal].usage);
}

static void see_gpu(struct launch_summary *summary, const struct step *step)
{
    while (summary->gpus.count <= step->gpu->index)
        LIST_ADD(summary->gpus)->peak_step = step->number;
    struct gpu_summary *gpu = &summary->gpus.items[step->gpu->index];
    const struct usage *usage = replay_usage(step->gpu);
    timeline_see(&summary->timeline, step, usage);
    if (usage_exceeds(usage, &gpu->peak) ||
        (!gpu->peak.held_bytes && step->record->type == VLMT_READING)) {
        gpu->peak = *usage;
        gpu->peak_step = step->number;
        gpu->is_peak_early = !gpu->has_started && usage->phase_bytes[PHASE_KV_CACHE] < 128 * MIB;
        gpu->started_peak_step = 0;
    }
    if (gpu->has_started && gpu->is_peak_early &&
        usage->phase_bytes[PHASE_KV_CACHE] > gpu->peak.phase_bytes[PHASE_KV_CACHE] &&
        usage_exceeds(usage, &gpu->started_peak)) {
        gpu->started_peak = *usage;
        gpu->started_peak_step = step->number;
    }
    if (step->record->type == VLMT_TENSOR) {
        enum phase phase = step->process->ledger->last_label.phase;
        keep_larger(&gpu->peak_phase_bytes[phase], usage->phase_bytes[phase]);
    } else {
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            keep_larger(&gpu->peak_phase_bytes[phase], usage->phase_bytes[phase]);
    }

    const struct record *record = step->record;
    if (record_is_reading(record) && record->reading.stack) {
        gpu->query_step = step->number;
        gpu->query_us = step->time_us;
        gpu->queried_bytes = usage_in_use(usage);
        gpu->query_process = step->process;
        gpu->query_stack = (uint32_t)record->reading.stack;
        gpu->has_grown_since = false;
    } else if (!gpu->has_started && (record->type == VLMT_TENSOR || record->type == VLMT_ALLOC)) {
        struct label label =
            catalog_label(&step->process->ledger->catalog,
                          record->type == VLMT_TENSOR ? record->tensor.stack : record->alloc.stack);
        gpu->has_started = label.stage == STAGE_SERVE ||
                           (label.phase == PHASE_KV_CACHE && label.stage <= STAGE_LOAD &&
                            usage->phase_bytes[PHASE_KV_CACHE] > 64 * MIB);
        /* An engine may warm up on a token cache before it settles the real one's size. */
        if (gpu->query_step && (label.stage == STAGE_WARM_UP || label.stage == STAGE_CAPTURE)) {
            gpu->query_step = step->number;
            gpu->query_us = step->time_us;
            gpu->queried_bytes = usage_in_use(usage);
        }
        gpu->has_grown_since |= usage_in_use(usage) > gpu->queried_bytes + 256 * MIB;
    }
}

static void play(struct launch_summary *summary)
{
    struct replay *replay = summary->replay;
    uint64_t *last_steps = keep_zeroed(replay->processes.count, sizeof *last_steps);
    uint64_t *last_times_us = keep_zeroed(replay->processes.count, sizeof *last_times_us);
    timeline_begin(&summary->timeline, replay, TIMELINE_SLOTS, 0);
    for (struct step step; replay_step(replay, &step);) {
        const struct record *record = step.record;
        size_t index = step.process->index;
        if (record->type == VLMT_STATE)
            *LIST_ADD(summary->gaps) =
                (struct gap){step.process, last_times_us[index], step.time_us};
        last_steps[index] = step.number;
        if (!record_outlasts_thinning(record) || !last_times_us[index])
            last_times_us[index] = step.time_us;
        if (step.time_us > summary->end_us)
            summary->end_us = step.time_us;
        if (summary->failures.open.count || record->type == VLMT_FAILURE)
            failures_see(&summary->failures, &step);
        if (step.gpu)
            see_gpu(summary, &step);
        else if (record->type == VLMT_MARK)
            add_mark(summary, &step);
        else if (record->type == VLMT_NOTE)
            add_note(summary, keep_clean(record->text, record->text_bytes), record->note.is_gap);
    }
    timeline_end(&summary->timeline);
    for (size_t i = 0; i < summary->mark_count; i++)
        keep((char *)summary->marks[i].name);
    for (size_t i = 0; i < summary->gpus.count; i++) {
        struct gpu_summary *gpu = &summary->gpus.items[i];
        gpu->total_bytes = replay->gpus.items[i]->total_bytes;
        FOR_EACH (user, replay->gpus.items[i]->users)
            if (last_steps[user->process - replay->processes.items] > gpu->last_step)
                gpu->last_step = last_steps[user->process - replay->processes.items];
    }
}

enum outcome summary_process_outcome(const struct launch_summary *summary,
                                     const struct trace *trace)
{
    if (trace->has_execed)
        return summary->launch->status.exit_status ? OUTCOME_FAILED : OUTCOME_OK;
    if (trace->header.ending & VLMT_EXITED)
        return trace->header.exit_status ? OUTCOME_FAILED : OUTCOME_OK;
    return trace->is_running ? OUTCOME_RUNNING : OUTCOME_KILLED;
}

static bool may_be_running(const struct launch_files *launch)
{
    bool may_any = false, has_ended = launch->has_status;
    FOR_EACH (trace, launch->traces) {
        may_any |= trace->may_be_running && !trace->has_execed;
        has_ended |=
            trace->header.flags & VLMT_IS_ROOT && !trace->may_be_running && !trace->has_execed;
    }
    return may_any && !has_ended;
}

/* Engines end their workers with signals even when all is well, so a root that exits with 0 has the
 * last word. */
static void judge_ending(struct launch_summary *summary)
{
    const struct launch_files *launch = summary->launch;
    enum outcome roots = OUTCOME_OK, workers = OUTCOME_OK;
    bool has_root = launch->has_status;
    if (launch->has_status) {
        summary->signal = launch->status.signal;
        summary->exit_status = launch->status.exit_status;
        summary->has_exit_status = !summary->signal;
        roots = summary->signal        ? OUTCOME_KILLED
                : summary->exit_status ? OUTCOME_FAILED
                                       : OUTCOME_OK;
    }
    FOR_EACH (trace, launch->traces) {
        enum outcome outcome = summary_process_outcome(summary, trace);
        bool is_root = trace->header.flags & VLMT_IS_ROOT;
        enum outcome *worst = is_root ? &roots : &workers;
        *worst = outcome < *worst ? outcome : *worst;
        has_root |= is_root;
        if (trace->header.ending & VLMT_EXITED && !summary->exit_status && !summary->signal &&
            (is_root || (!has_root && outcome == OUTCOME_FAILED))) {
            summary->has_exit_status = true;
            summary->exit_status = trace->header.exit_status;
        }
    }
    summary->may_be_running = may_be_running(launch);
    bool root_decides = has_root && roots == OUTCOME_OK && workers != OUTCOME_RUNNING;
    summary->outcome = root_decides || roots < workers ? roots : workers;
}

static void note_thinning(struct launch_summary *summary, const struct replay_process *process)
{
    uint64_t start_us = UINT64_MAX, end_us = 0, launch_us = summary->launch->start_us;
    FOR_EACH (gap, summary->gaps) {
        if (gap->process == process) {
            start_us = smaller(start_us, gap->start_us);
            keep_larger(&end_us, gap->end_us);
        }
    }
    if (end_us)
        add_note(
            summary,
            format("%s %s, so most events from %s to %s in were dropped; "
                   "its counts of allocations, peak, first failure and end are exact",
                   process->trace->name,
                   process->trace->header.ending & VLMT_RESUMED
                       ? "was lost, or could not be written for a time"
                   : process->trace->header.flags & VLMT_IS_COPY ? "was thinned to keep it small"
                                                                 : "reached its size cap",
                   time_span(less_by(start_us, launch_us)), time_span(less_by(end_us, launch_us))),
            true);
}

static void note_gaps(struct launch_summary *summary)
{
    FOR_EACH (note, summary->launch->notes)
        add_note(summary, *note, false);
    FOR_EACH (trouble, summary->launch->unreadable)
        add_note(summary, *trouble, true);
    FOR_EACH (process, summary->replay->processes) {
        const struct trace *trace = process->trace;
        const char *file = trace->name;
        if (trace->damage)
            add_note(summary, format("%s %s", file, trace->damage), true);
        else if (process->ledger->is_inexact)
            add_note(summary, format("%s has records that make no sense", file), true);
        if (trace->header.ending & (VLMT_THINNED | VLMT_RESUMED))
            note_thinning(summary, process);
        if (trace->header.ending & VLMT_STOPPED)
            add_note(summary, format("%s ends early: the tracer could not write more", file), true);
        if (trace->header.start_time_us + trace->header.alive_us > summary->end_us)
            summary->end_us = trace->header.start_time_us + trace->header.alive_us;
    }
}

struct launch_summary summary_of_headers(struct launch_files *launch)
{
    struct launch_summary summary = {.launch = launch};
    judge_ending(&summary);
    return summary;
}

struct launch_summary *summary_make(struct launch_files *launch)
{
    struct launch_summary *summary = keep_zeroed(1, sizeof *summary);
    *summary = (struct launch_summary){.launch = launch,
                                       .replay = replay_new(launch),
                                       .end_us = launch->start_us,
                                       .is_complete = true};
    play(summary);
    note_gaps(summary);
    judge_ending(summary);
    failures_close(&summary->failures, summary->outcome == OUTCOME_OK);
    if (summary->failures.fatal.step)
        summary->outcome = OUTCOME_OOM;
    return summary;
}
