/* Follows the frees after the last allocation, up to the first of something that is older than its
 * round. */
#include "analyzer/measure/rest.h"

#include "analyzer/base/times.h"

enum {
    BUSY_US = SECOND_US / 2, /* a process that allocated this near its end may be in a pass */
    RISING_ROUNDS = 8,
    QUIET_INTERVALS = 4, /* a holder that has missed this many turns has stopped */
    TIMED_SPAN_US = SECOND_US / 5,
};

static void see_change(const struct holding *holding, int sign, void *watcher)
{
    struct rest *rest = watcher;
    struct rounds *rounds = &rest->work.rounds;
    if (sign > 0 || holding->device != rest->last.ordinal || rest->has_let_go)
        return;
    if (rounds->now.count && holding->birth.step >= rounds->now.uses[0].step)
        rounds_see_free(rounds, holding, 0);
    else
        rest->has_let_go = !rest->process->trace->is_running;
}

static void see(struct observer *observer, const struct step *step)
{
    struct rest *rest = observer->subject;
    (void)step;
    if (rest->has_let_go || rest->process->is_gone)
        observer_want(observer, 0);
    else
        rest->usage = *gpu_usage(rest->process->gpus[rest->last.ordinal]);
}

static uint64_t reach(struct observer *observer, struct replay *replay, const struct step *step)
{
    (void)replay;
    struct rest *rest = observer->subject;
    rest->process = step->process;
    rest->usage = *step->usage;
    process_watch(step->process, see_change, rest);
    observer_want(observer, SEES_ALL);
    return 0;
}

static void end(struct observer *observer, struct replay *replay)
{
    (void)replay;
    struct rest *rest = observer->subject;
    const struct round *round = &rest->work.rounds.now;
    const struct replay_process *process = rest->last.process;
    const struct vlmt_header *header = &process->trace->header;
    rest->is_mid_pass = round->site && !rest->has_let_go && !(header->ending & VLMT_EXITED) &&
                        2 * round->live_bytes > round->peak_bytes &&
                        header->start_time_us + header->alive_us < rest->last.time_us + BUSY_US;
    if (rest->is_mid_pass)
        rest->usage.cached_bytes += smaller(round->live_bytes, usage_in_use(&rest->usage));
}

void rest_observe(struct rest *rest, const struct gpu_summary *gpu, observer_list *observers)
{
    *rest = (struct rest){gpu, .last = gpu->last_allocation};
    *LIST_ADD(*observers) = work_observer(&rest->work, &rest->last);
    *LIST_ADD(*observers) = (struct observer){rest, .see = see, .end = end, .reach = reach,
                                              .due_step = rest->last.step};
}

/* What a state restores has its true times, but not its steps. Times are too coarse for a short
 * run. */
static bool is_still_growing(const struct rest *rest, const struct kept *kept)
{
    uint64_t span_us = kept->last_us - kept->first_us,
             span_steps = less_by(kept->last_step, kept->first_step);
    return less_by(rest->last.step, kept->last_step) <=
               QUIET_INTERVALS * span_steps / kept->rounds ||
           (span_us >= TIMED_SPAN_US &&
            less_by(rest->last.time_us, kept->last_us) <= QUIET_INTERVALS * span_us / kept->rounds);
}

const struct kept *rest_rising(const struct rest *rest)
{
    FOR_EACH (kept, rest->work.kept) {
        if (kept->rounds < RISING_ROUNDS || kept->bytes < MIB || kept->is_levelled ||
            kept->is_set_up || stage_is_start_up(kept->label.stage))
            continue;
        /* The result of ever larger inputs is regrown too, but is small beside its pass. */
        if (kept->is_regrown ? 3 * kept->bytes > rest->work.rounds.now.peak_bytes
                             : is_still_growing(rest, kept))
            return kept;
    }
    return NULL;
}
