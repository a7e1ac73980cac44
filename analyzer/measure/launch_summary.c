/* Plays a launch through once. */
#include "analyzer/measure/launch_summary.h"

#include "analyzer/replay/seeking.h"
#include "common/base/text.h"

#define OUTCOME_NAME(enumerator, name) name,
const char *const outcome_names[] = {OUTCOMES(OUTCOME_NAME)};

enum {
    TIMELINE_SLOTS = 128
};

enum outcome summary_process_outcome(const struct launch_summary *summary,
                                     const struct trace *trace)
{
    if (trace->has_execed)
        return summary->launch->status.exit_status ? OUTCOME_FAILED : OUTCOME_OK;
    if (trace->header.ending & VLMT_EXITED)
        return trace->header.exit_status ? OUTCOME_FAILED : OUTCOME_OK;
    return trace->is_running ? OUTCOME_RUNNING : OUTCOME_KILLED;
}

bool summary_was_stopped_by_parent(const struct launch_summary *summary, const struct trace *trace)
{
    bool may_have_sent = !summary->launch->status.sent_no_signal;
    FOR_EACH (other, summary->launch->traces)
        if (other->header.flags & VLMT_IS_ROOT && other->header.ending & VLMT_SENT_NO_SIGNAL)
            may_have_sent = false;
    return (may_have_sent || summary->launch->status.was_stopped) &&
           summary->outcome == OUTCOME_OK &&
           summary_process_outcome(summary, trace) == OUTCOME_KILLED;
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

static bool is_sound(const struct launch_summary *summary)
{
    FOR_EACH (process, summary->replay->processes)
        if (process->trace->damage || process->ledger->is_inexact ||
            process->trace->header.ending & VLMT_STOPPED)
            return false;
    return !summary->launch->unreadable.count && !summary->tracer_notes.has_missed_events;
}

static bool is_complete(const struct launch_summary *summary)
{
    FOR_EACH (process, summary->replay->processes)
        if (gaps_by_thinning(summary->gaps, process).end_us)
            return false;
    return is_sound(summary);
}

struct launch_summary summary_of_headers(struct launch_files *launch)
{
    struct launch_summary summary = {.launch = launch};
    judge_ending(&summary);
    return summary;
}

/* An observer that keeps a record's text belongs here, so that it starts anew in a view. */
static void observe_text(struct launch_summary *summary, observer_list *observers)
{
    *LIST_ADD(*observers) = marks_observer(&summary->marks);
    *LIST_ADD(*observers) = tracer_notes_observer(&summary->tracer_notes);
}

/* The steps at which a report may look at what is live. */
static void want_moments(const struct launch_summary *summary)
{
    const struct failure *recovered = failures_recovered(&summary->failures);
    for (size_t i = 0; i < summary->gpus.count; i++) {
        const struct gpu_summary *own = &summary->gpus.items[i];
        const struct replay_gpu *gpu = summary->replay->gpus.items[i];
        const uint64_t steps[] = {own->peak_step,
                                  own->started_peak_step,
                                  own->last.step,
                                  own->last_allocation.step,
                                  own->has_started ? 0 : own->query_step,
                                  summary->moment.step,
                                  summary->failures.fatal.step,
                                  recovered ? recovered->step : 0};
        for (size_t at = 0; at < COUNT(steps) + PHASE_COUNT; at++) {
            uint64_t step =
                at < COUNT(steps) ? steps[at] : own->peak_phase_steps[at - COUNT(steps)];
            if (step)
                seeking_want_step(summary->replay, gpu, step);
        }
    }
}

static void play(struct launch_summary *summary, struct replay *replay, struct moment moment)
{
    struct launch_files *launch = replay->launch;
    *summary = (struct launch_summary){.launch = launch, .replay = replay, .moment = moment};
    observer_list observers = {0};
    *LIST_ADD(observers) = moment_observer(&summary->moment);
    *LIST_ADD(observers) = failures_observer(&summary->failures);
    *LIST_ADD(observers) = gpu_summary_observer(&summary->gpus);
    *LIST_ADD(observers) =
        timeline_observer(&summary->timeline, (struct timeline_plan){.slots = TIMELINE_SLOTS});
    *LIST_ADD(observers) = gaps_observer(&summary->gaps);
    observe_text(summary, &observers);
    replay_play(summary->replay, observers);

    summary->end_us = larger(launch->start_us, summary->replay->record_us);
    FOR_EACH (trace, launch->traces)
        keep_larger(&summary->end_us, trace->header.start_time_us + trace->header.alive_us);
    summary->is_sound = is_sound(summary);
    summary->is_complete = is_complete(summary);
    judge_ending(summary);
    failures_close(&summary->failures, summary->outcome == OUTCOME_OK, summary->may_be_running);
    if (summary->failures.fatal.step)
        summary->outcome = OUTCOME_OOM;
}

struct launch_summary *summary_make(struct launch_files *launch, const char *at)
{
    struct launch_summary *summary = keep_zeroed(1, sizeof *summary);
    struct replay *replay = replay_new(launch);
    struct moment moment;
    moment_parse(at, launch->start_us, &moment);
    if (!launch->is_read_whole)
        seeking_begin(replay);
    seeking_want_report(replay, COUNT(summary->marks.items));
    if (moment.kind == AT_TIME)
        seeking_want_time(replay, moment.time_us);
    for (; replay; replay = seeking_try_again(replay)) {
        play(summary, replay, moment);
        want_moments(summary);
    }
    return summary;
}

void summary_repeat(struct launch_summary *summary, const struct launch_files *view,
                    observer_list observers)
{
    if (!view) {
        replay_repeat(summary->replay, observers);
        return;
    }
    observe_text(summary, &observers);
    replay_repeat_in_view(summary->replay, view, observers);
    summary->launch = summary->replay->launch;
    summary->is_sound &= is_sound(summary);
    summary->is_complete &= is_complete(summary);
}
