/* Plays a launch through once. */
#include "analyzer/measure/launch_summary.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/base/times.h"
#include "common/base/text.h"

#define OUTCOME_NAME(enumerator, name) name,
const char *const outcome_names[] = {OUTCOMES(OUTCOME_NAME)};

enum {
    MAX_NOTES = 32,
    TIMELINE_SLOTS = 128,
};

static void add_note(struct survey *survey, const char *note, bool is_gap)
{
    survey->is_complete &= !is_gap;
    FOR_EACH (known, survey->notes)
        if (!strcmp(*known, note))
            return;
    if (survey->notes.count < MAX_NOTES)
        *LIST_ADD(survey->notes) = keep_clean(note, strlen(note));
}

static void add_mark(struct survey *survey, const struct step *step)
{
    if (survey->mark_count == SURVEY_MAX_MARKS) {
        free((char *)survey->marks[0].name);
        memmove(survey->marks, survey->marks + 1, --survey->mark_count * sizeof *survey->marks);
    }
    struct mark *mark = &survey->marks[survey->mark_count++];
    *mark = (struct mark){.name = need(text_clean(step->record->text, step->record->text_bytes)),
                          .time_us = step->time_us,
                          .pid = step->process->trace->header.pid};
    for (int ordinal = 0; ordinal < VLMT_MAX_DEVICES; ordinal++)
        mark->used_bytes += usage_in_use(&step->process->ledger->devices[ordinal].usage);
}

static void see_gpu(struct survey *survey, const struct step *step)
{
    while (survey->gpus.count <= step->gpu->index)
        LIST_ADD(survey->gpus)->peak_step = step->number;
    struct gpu_history *history = &survey->gpus.items[step->gpu->index];
    const struct usage *usage = replay_usage(step->gpu);
    timeline_see(&survey->timeline, step, usage);
    if (usage_exceeds(usage, &history->peak) ||
        (!history->peak.held_bytes && step->record->type == VLMT_READING)) {
        history->peak = *usage;
        history->peak_step = step->number;
        history->is_peak_early =
            !history->has_started && usage->phase_bytes[PHASE_KV_CACHE] < 128 * MIB;
        history->started_peak_step = 0;
    }
    if (history->has_started && history->is_peak_early &&
        usage->phase_bytes[PHASE_KV_CACHE] > history->peak.phase_bytes[PHASE_KV_CACHE] &&
        usage_exceeds(usage, &history->started_peak)) {
        history->started_peak = *usage;
        history->started_peak_step = step->number;
    }
    if (step->record->type == VLMT_TENSOR) {
        enum phase phase = step->process->ledger->last_label.phase;
        keep_larger(&history->peak_phase_bytes[phase], usage->phase_bytes[phase]);
    } else {
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            keep_larger(&history->peak_phase_bytes[phase], usage->phase_bytes[phase]);
    }

    const struct record *record = step->record;
    if (record_is_reading(record) && record->reading.stack) {
        history->query_step = step->number;
        history->query_us = step->time_us;
        history->queried_bytes = usage_in_use(usage);
        history->query_process = step->process;
        history->query_stack = (uint32_t)record->reading.stack;
        history->has_grown_since = false;
    } else if (!history->has_started &&
               (record->type == VLMT_TENSOR || record->type == VLMT_ALLOC)) {
        struct label label =
            catalog_label(&step->process->ledger->catalog,
                          record->type == VLMT_TENSOR ? record->tensor.stack : record->alloc.stack);
        history->has_started = label.stage == STAGE_SERVE ||
                               (label.phase == PHASE_KV_CACHE && label.stage <= STAGE_LOAD &&
                                usage->phase_bytes[PHASE_KV_CACHE] > 64 * MIB);
        /* An engine may warm up on a token cache before it settles the real one's size. */
        if (history->query_step && (label.stage == STAGE_WARM_UP || label.stage == STAGE_CAPTURE)) {
            history->query_step = step->number;
            history->query_us = step->time_us;
            history->queried_bytes = usage_in_use(usage);
        }
        history->has_grown_since |= usage_in_use(usage) > history->queried_bytes + 256 * MIB;
    }
}

static void play(struct survey *survey)
{
    struct replay *replay = survey->replay;
    uint64_t *last_steps = keep_zeroed(replay->processes.count, sizeof *last_steps);
    uint64_t *last_times_us = keep_zeroed(replay->processes.count, sizeof *last_times_us);
    timeline_begin(&survey->timeline, replay, TIMELINE_SLOTS, 0);
    for (struct step step; replay_step(replay, &step);) {
        const struct record *record = step.record;
        size_t index = step.process->index;
        if (record->type == VLMT_STATE)
            *LIST_ADD(survey->gaps) =
                (struct gap){step.process, last_times_us[index], step.time_us};
        last_steps[index] = step.number;
        if (!record_outlasts_thinning(record) || !last_times_us[index])
            last_times_us[index] = step.time_us;
        if (step.time_us > survey->end_us)
            survey->end_us = step.time_us;
        if (survey->failures.open.count || record->type == VLMT_FAILURE)
            failures_see(&survey->failures, &step);
        if (step.gpu)
            see_gpu(survey, &step);
        else if (record->type == VLMT_MARK)
            add_mark(survey, &step);
        else if (record->type == VLMT_NOTE)
            add_note(survey, keep_clean(record->text, record->text_bytes), record->note.is_gap);
    }
    timeline_end(&survey->timeline);
    for (size_t i = 0; i < survey->mark_count; i++)
        keep((char *)survey->marks[i].name);
    for (size_t i = 0; i < survey->gpus.count; i++) {
        struct gpu_history *history = &survey->gpus.items[i];
        history->total_bytes = replay->gpus.items[i]->total_bytes;
        FOR_EACH (user, replay->gpus.items[i]->users)
            if (last_steps[user->process - replay->processes.items] > history->last_step)
                history->last_step = last_steps[user->process - replay->processes.items];
    }
}

enum outcome survey_process_outcome(const struct survey *survey, const struct trace *trace)
{
    if (trace->has_execed)
        return survey->launch->status.exit_status ? OUTCOME_FAILED : OUTCOME_OK;
    if (trace->header.ending & VLMT_EXITED)
        return trace->header.exit_status ? OUTCOME_FAILED : OUTCOME_OK;
    return trace->is_running ? OUTCOME_RUNNING : OUTCOME_KILLED;
}

/* Engines end their workers with signals even when all is well, so a root that exits with 0 has the
 * last word. */
static void judge_ending(struct survey *survey)
{
    const struct launch_files *launch = survey->launch;
    enum outcome roots = OUTCOME_OK, workers = OUTCOME_OK;
    bool has_root = launch->has_status;
    if (launch->has_status) {
        survey->signal = launch->status.signal;
        survey->exit_status = launch->status.exit_status;
        survey->has_exit_status = !survey->signal;
        roots = survey->signal ? OUTCOME_KILLED : survey->exit_status ? OUTCOME_FAILED : OUTCOME_OK;
    }
    FOR_EACH (trace, launch->traces) {
        enum outcome outcome = survey_process_outcome(survey, trace);
        bool is_root = trace->header.flags & VLMT_IS_ROOT;
        enum outcome *worst = is_root ? &roots : &workers;
        *worst = outcome < *worst ? outcome : *worst;
        has_root |= is_root;
        if (trace->header.ending & VLMT_EXITED && !survey->exit_status && !survey->signal &&
            (is_root || (!has_root && outcome == OUTCOME_FAILED))) {
            survey->has_exit_status = true;
            survey->exit_status = trace->header.exit_status;
        }
    }
    bool root_decides = has_root && roots == OUTCOME_OK && workers != OUTCOME_RUNNING;
    survey->outcome = root_decides || roots < workers ? roots : workers;
}

static void note_thinning(struct survey *survey, const struct replay_process *process)
{
    uint64_t start_us = UINT64_MAX, end_us = 0, launch_us = survey->launch->start_us;
    FOR_EACH (gap, survey->gaps) {
        if (gap->process == process) {
            start_us = smaller(start_us, gap->start_us);
            keep_larger(&end_us, gap->end_us);
        }
    }
    if (end_us)
        add_note(survey,
                 format("%s %s, so most events from %s to %s in were dropped; "
                        "its counts of allocations, peak, first failure and end are exact",
                        process->trace->name,
                        process->trace->header.flags & VLMT_IS_COPY ? "was thinned to keep it small"
                                                                    : "reached its size cap",
                        time_span(less_by(start_us, launch_us)),
                        time_span(less_by(end_us, launch_us))),
                 true);
}

static void note_gaps(struct survey *survey)
{
    FOR_EACH (note, survey->launch->notes)
        add_note(survey, *note, false);
    FOR_EACH (trouble, survey->launch->unreadable)
        add_note(survey, *trouble, true);
    FOR_EACH (process, survey->replay->processes) {
        const struct trace *trace = process->trace;
        const char *file = trace->name;
        if (trace->damage)
            add_note(survey, format("%s %s", file, trace->damage), true);
        else if (process->ledger->is_inexact)
            add_note(survey, format("%s has records that make no sense", file), true);
        if (trace->header.ending & VLMT_THINNED)
            note_thinning(survey, process);
        if (trace->header.ending & VLMT_STOPPED)
            add_note(survey, format("%s ends early: the tracer could not write more", file), true);
        if (trace->header.start_time_us + trace->header.alive_us > survey->end_us)
            survey->end_us = trace->header.start_time_us + trace->header.alive_us;
    }
}

struct survey *survey_launch(struct launch_files *launch)
{
    struct survey *survey = keep_zeroed(1, sizeof *survey);
    *survey = (struct survey){.launch = launch,
                              .replay = replay_new(launch),
                              .end_us = launch->start_us,
                              .is_complete = true};
    play(survey);
    note_gaps(survey);
    judge_ending(survey);
    failures_close(&survey->failures, survey->outcome == OUTCOME_OK);
    if (survey->failures.fatal.step)
        survey->outcome = OUTCOME_OOM;
    return survey;
}
