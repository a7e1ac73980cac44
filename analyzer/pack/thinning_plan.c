/* Cuts each trace into excerpts, and ranks them by what the report reads in them. */
#include "analyzer/pack/thinning_plan.h"

#include <string.h>

enum {
    EXCERPTS_IN_BUDGET = 256, /* of each process */
    MIN_EXCERPT_RECORDS = 256,
    STATE_ITEM_BYTES = 10,
    CHECKPOINTS = 32,
};

enum worth {
    WORTH_LITTLE,
    WORTH_RECORD,   /* a phase rose higher than before in its stage, or a request failed */
    WORTH_START_UP, /* weights, the KV cache and the profile run */
    WORTH_ALL,      /* a moment that the report shows */
};

struct place_in_plan {
    size_t process, excerpt;
};

/* The last peak may be the one that failed, and is then compared with the one before. */
struct high_water {
    uint64_t bytes;
    struct place_in_plan places[2];
};

struct planner {
    const struct postmortem *report;
    const struct launch_summary *summary;
    excerpt_list *plans;
    struct high_water (*marks)[STAGE_COUNT][PHASE_COUNT]; /* by GPU */
    uint64_t excerpt_records;
};

static void raise_worth(excerpt_list *plan, size_t at, enum worth worth)
{
    if (at < plan->count && plan->items[at].worth < worth)
        plan->items[at].worth = (uint8_t)worth;
}

static void see_allocation(struct planner *planner, const struct step *step)
{
    const struct record *record = step->record;
    const struct ledger *ledger = step->process->ledger;
    excerpt_list *plan = &planner->plans[step->process->index];
    struct label label = record->type == VLMT_TENSOR
                             ? ledger->last_label
                             : ledger_label(ledger, record->alloc.stack, step->thread);
    if (phase_is_weights(label.phase) || stage_is_start_up(label.stage))
        raise_worth(plan, plan->count - 1, WORTH_START_UP);

    struct high_water *mark = &planner->marks[step->gpu->index][label.stage][label.phase];
    struct place_in_plan here = {step->process->index, plan->count - 1};
    uint64_t bytes = step->usage->phase_bytes[label.phase];
    if (bytes <= mark->bytes)
        return;
    if (here.process != mark->places[0].process || here.excerpt != mark->places[0].excerpt)
        mark->places[1] = mark->places[0];
    mark->places[0] = here;
    mark->bytes = bytes;
}

/* Never within a state, a list of neighbours, or a free that may be taken back. */
static bool may_cut_after(const struct record *record)
{
    return record->type == VLMT_TENSOR || record->type == VLMT_ALLOC || record->type == VLMT_HOST;
}

/* Whether the report's free memory rests on this reading. */
static bool is_shown(const struct postmortem *report, const struct step *reading)
{
    for (size_t i = 0; i < report->summary->gpus.count; i++)
        if (report->gpus[i]->reading_us == reading->time_us)
            return true;
    return false;
}

static void see(struct observer *observer, const struct step *step)
{
    struct planner *planner = observer->subject;
    excerpt_list *plan = &planner->plans[step->process->index];
    struct excerpt *excerpt = &plan->items[plan->count - 1];
    enum vlmt_record_type type = step->record->type;
    if (step->gpu && step->gpu->index < planner->summary->gpus.count &&
        (type == VLMT_TENSOR || type == VLMT_ALLOC))
        see_allocation(planner, step);
    else if (type == VLMT_FAILURE)
        raise_worth(plan, plan->count - 1, WORTH_RECORD);
    else if (record_is_reading(step->record) && is_shown(planner->report, step))
        raise_worth(plan, plan->count - 1, WORTH_ALL);
    if (++excerpt->records < planner->excerpt_records || !may_cut_after(step->record))
        return;
    excerpt->last_step = step->number;
    excerpt->state_bytes = STATE_ITEM_BYTES * ledger_item_count(step->process->ledger);
    LIST_ADD(*plan)->last_step = UINT64_MAX;
}

static void cut(struct planner *planner, uint64_t excerpt_records)
{
    const struct replay *first = planner->summary->replay;
    planner->excerpt_records = excerpt_records;
    FOR_EACH (process, first->processes)
        LIST_ADD(planner->plans[process->index])->last_step = UINT64_MAX;
    replay_repeat(first, OBSERVER(planner, .see = see, .interests = SEES_ALL));
}

/* The excerpts on either side have what is nearest, and show how a failure ended. */
static void require_step(excerpt_list *plan, uint64_t step)
{
    size_t at = 0;
    while (plan->items[at].last_step < step)
        at++;
    for (size_t near = at - !!at; step && near <= at + 1; near++)
        raise_worth(plan, near, WORTH_ALL);
}

static void rank(struct planner *planner)
{
    const struct launch_summary *summary = planner->summary;
    FOR_EACH (process, summary->replay->processes) {
        excerpt_list *plan = &planner->plans[process->index];
        raise_worth(plan, 0, WORTH_ALL);
        require_step(plan, UINT64_MAX);
        require_step(plan, summary->failures.fatal.step);
        if (failures_recovered(&summary->failures))
            require_step(plan, failures_recovered(&summary->failures)->step);
        for (size_t at = plan->count; at--;)
            if (plan->items[at].worth == WORTH_RECORD)
                raise_worth(plan, at + 1, WORTH_RECORD);
    }
    for (size_t i = 0; i < summary->gpus.count; i++) {
        const struct gpu_summary *gpu = &summary->gpus.items[i];
        FOR_EACH (user, summary->replay->gpus.items[i]->users) {
            excerpt_list *plan = &planner->plans[user->process->index];
            require_step(plan, gpu->peak_step);
            require_step(plan, gpu->started_peak_step);
            require_step(plan, gpu->has_started ? 0 : gpu->query_step);
        }
        for (int stage = 0; stage < STAGE_COUNT; stage++)
            for (int phase = 0; phase < PHASE_COUNT; phase++)
                for (int which = 0; which < 2; which++) {
                    struct place_in_plan place = planner->marks[i][stage][phase].places[which];
                    raise_worth(&planner->plans[place.process], place.excerpt, WORTH_RECORD);
                }
    }
}

/* Returns what is left of the budget. Start-up is kept from its start, and all else from its end.
 */
static int64_t keep_some(excerpt_list *plan, enum worth worth, double record_bytes, int64_t left)
{
    for (size_t i = 0; i < plan->count; i++) {
        size_t at = worth >= WORTH_START_UP ? i : plan->count - 1 - i;
        struct excerpt *excerpt = &plan->items[at];
        if (excerpt->worth != worth)
            continue;
        bool has_kept_neighbour =
            !at || excerpt[-1].is_kept || (at + 1 < plan->count && excerpt[1].is_kept);
        int64_t bytes = (int64_t)((double)excerpt->records * record_bytes) +
                        (int64_t)(has_kept_neighbour ? 0 : excerpt[-1].state_bytes);
        if (bytes > left && worth != WORTH_ALL)
            break;
        excerpt->is_kept = true;
        left -= bytes;
    }
    return left;
}

static void place_states(excerpt_list *plan, int64_t checkpoint_bytes)
{
    uint64_t largest_bytes = 1;
    FOR_EACH (excerpt, *plan)
        keep_larger(&largest_bytes, excerpt->state_bytes);
    uint64_t count = smaller(CHECKPOINTS, (uint64_t)checkpoint_bytes / largest_bytes);
    size_t spacing = plan->count / (count + 1) + 1;
    for (size_t at = 0; at + 1 < plan->count; at++)
        plan->items[at].ends_in_state =
            !plan->items[at].is_kept && (plan->items[at + 1].is_kept || (at + 1) % spacing == 0);
}

excerpt_list *plan_make(const struct postmortem *report, double record_bytes, uint64_t budget_bytes)
{
    const struct launch_summary *summary = report->summary;
    size_t count = summary->replay->processes.count;
    struct planner planner = {report, summary, keep_zeroed(count, sizeof *planner.plans),
                              .marks = keep_zeroed(summary->gpus.count, sizeof *planner.marks)};
    double affordable_records = (double)budget_bytes / record_bytes;
    cut(&planner, larger((uint64_t)(affordable_records / (double)(EXCERPTS_IN_BUDGET * count)),
                         MIN_EXCERPT_RECORDS));
    rank(&planner);
    for (size_t i = 0; i < count; i++) {
        excerpt_list *plan = &planner.plans[i];
        uint64_t records = 0;
        FOR_EACH (excerpt, *plan)
            records += excerpt->records;
        int64_t share = (int64_t)((double)budget_bytes * (double)records /
                                  (double)larger(summary->replay->steps, 1));
        int64_t left = share - share / 8;
        for (int worth = WORTH_ALL; worth >= WORTH_LITTLE; worth--)
            left = keep_some(plan, (enum worth)worth, record_bytes, left);
        place_states(plan, share / 8);
    }
    return planner.plans;
}
