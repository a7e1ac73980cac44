/* Hands each allocation to the loads or the rounds, and at the failure sorts what is live. */
#include "analyzer/measure/work.h"

#include <stdlib.h>

enum {
    /* These stand for a round among tensors whose rounds are unknown: old or restored ones. */
    LONG_ROUND_STEPS = 4096,
    MOMENT_US = 50 * 1000,
    TIGHT_STEPS = 32,
};

/* Counted in the rounds in which the stack allocates. */
struct stack_growth {
    uint32_t live_count, most_count;
    uint32_t last_round, rounds, rises, first_rise, last_rise;
    uint32_t regrowths; /* in a row */
    uint64_t last_bytes;
    bool is_restored;
};

static struct stack_growth *growth_of(const struct work *work, uint32_t stack)
{
    return &work->growth[stack < work->rounds.roles.count ? stack : 0];
}

static void see_change(const struct holding *holding, int sign, void *watcher)
{
    struct work *work = watcher;
    const struct record *record = &work->process->next;
    if (holding->device != work->failure->ordinal)
        return;
    struct stack_growth *growth = growth_of(work, holding->stack);
    growth->live_count =
        sign > 0 ? growth->live_count + 1 : (uint32_t)less_by(growth->live_count, 1);
    growth->is_restored |= record->type == VLMT_LIVE_TENSOR || record->type == VLMT_LIVE_BLOCK;
    if (sign < 0)
        rounds_see_free(&work->rounds, holding,
                        record->type == VLMT_TENSOR ? 0 : work->process->ledger->now.step);
}

static void see_growth(struct work *work, const struct allocation *allocation)
{
    struct stack_growth *growth = growth_of(work, allocation->stack);
    uint32_t round = (uint32_t)work->rounds.count;
    uint32_t held_count = growth->live_count - (!allocation->has_failed && growth->live_count);
    if (growth->last_round == round)
        return;
    growth->last_round = round;
    if (allocation->has_failed && allocation->bytes == growth->last_bytes)
        return;
    growth->rounds++;
    if (held_count > growth->most_count) {
        growth->most_count = held_count;
        growth->first_rise = growth->rises++ ? growth->first_rise : growth->rounds;
        growth->last_rise = growth->rounds;
    }
    growth->regrowths =
        held_count == 1 && allocation->bytes > growth->last_bytes ? growth->regrowths + 1 : 0;
    growth->last_bytes = allocation->has_failed ? growth->last_bytes : allocation->bytes;
}

static void see_allocation(struct work *work, const struct allocation *allocation)
{
    if (work->is_after_failure)
        rounds_cut(&work->rounds, true);
    work->is_after_failure = allocation->has_failed;
    size_t load_count = work->loads.loader_lines.count;
    work->is_loading = model_loads_see(&work->loads, allocation);
    work->is_setting_aside = stack_role(work->rounds.roles, allocation->stack)->is_set_aside;
    if (!work->is_loading && !work->is_setting_aside) {
        rounds_see(&work->rounds, allocation);
        see_growth(work, allocation);
        work->start_us = work->rounds.now.count == 1 ? allocation->step->time_us : work->start_us;
    } else if (!stack_role(work->rounds.roles, allocation->stack)->site) {
        rounds_cut(&work->rounds, work->loads.loader_lines.count > load_count);
    }
    if (work->is_setting_aside && !work->has_set_aside)
        rounds_were_start_up(&work->rounds);
    work->has_set_aside |= work->is_setting_aside;
}

static void see(struct observer *observer, const struct step *step)
{
    struct work *work = observer->subject;
    const struct record *record = step->record;
    struct allocation allocation;
    if (step->process != work->process)
        return;
    bool is_here = step->gpu && step->gpu->index == work->failure->gpu->index;
    if (record->type == VLMT_TENSOR || record->type == VLMT_ALLOC ||
        record_is_out_of_memory(record)) {
        if (is_here && allocation_read(&allocation, step))
            see_allocation(work, &allocation);
    } else if (record->type == VLMT_PASS || record->type == VLMT_ARGUMENT) {
        rounds_see_fact(&work->rounds, record);
    } else if (record->type == VLMT_LOAD || record->type == VLMT_MODEL_FILE) {
        model_loads_see_fact(&work->loads, record);
    } else if (record->type == VLMT_OPTIMIZER) {
        work->optimizer = (uint32_t)record->optimizer.class_name;
    } else if (record->type == VLMT_STATE) {
        rounds_cut(&work->rounds, true);
        for (size_t stack = 0; stack < work->rounds.roles.count; stack++)
            work->growth[stack].live_count = 0;
    }
}

struct sorting {
    struct work *work;
    LIST(struct holding) earlier;
};

static void sort_holding(const struct holding *holding, void *argument)
{
    struct sorting *sorting = argument;
    struct work *work = sorting->work;
    const struct round *now = &work->rounds.now;
    if (holding->device != work->failure->ordinal || model_loads_hold(&work->loads, holding, false))
        return;
    bool is_set_aside = stack_role(work->rounds.roles, holding->stack)->is_set_aside;
    work->set_aside_count += is_set_aside && holding->stack == work->failure->stack;
    if (!is_set_aside && (!now->count || holding->birth.step < now->uses[0].step))
        *LIST_ADD(sorting->earlier) = *holding;
}

static int by_stack_and_birth(const void *left, const void *right)
{
    const struct holding *a = left, *b = right;
    return a->stack != b->stack                   ? COMPARE(a->stack, b->stack)
           : a->birth.time_us != b->birth.time_us ? COMPARE(a->birth.time_us, b->birth.time_us)
                                                  : COMPARE(a->birth.step, b->birth.step);
}

static int largest_first(const void *left, const void *right)
{
    const struct kept *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->stack, b->stack);
}

static bool is_other_round(const struct work *work, const struct holding *one,
                           const struct holding *next)
{
    size_t round = rounds_index_of(&work->rounds, one->birth.step);
    if (growth_of(work, one->stack)->is_restored || !round)
        return one->birth.time_us / MOMENT_US != next->birth.time_us / MOMENT_US ||
               (!round && one->birth.step + LONG_ROUND_STEPS < next->birth.step);
    return round != rounds_index_of(&work->rounds, next->birth.step);
}

/* A leak has work between its allocations. A loop that fills a list of tensors, as for weights, has
 * next to none. */
static bool is_set_up(const struct work *work, const struct kept *kept)
{
    uint64_t gap_steps = less_by(kept->last_step, kept->first_step) /
                         (kept->rounds > 2 ? kept->rounds : kept->count);
    if (kept->label.phase != PHASE_UNKNOWN || kept->label.stage == STAGE_SERVE || kept->count < 2 ||
        gap_steps > TIGHT_STEPS)
        return false;
    return kept->last_step + 2 * TIGHT_STEPS < work->failure->step ||
           kept->most_bytes > 2 * kept->least_bytes;
}

static void judge_growth(struct kept *kept, const struct stack_growth *growth)
{
    uint64_t interval =
        growth->rises > 1 ? (growth->last_rise - growth->first_rise) / (growth->rises - 1) : 1;
    kept->is_levelled = growth->rises && growth->rounds - growth->last_rise > 3 * interval + 1;
    kept->is_regrown = kept->count == 1 && growth->regrowths >= 2;
    if (kept->is_regrown) {
        kept->rounds = growth->regrowths + 1;
        kept->is_levelled = false;
    }
}

static uint64_t take(struct observer *observer, struct replay *replay, const struct step *step)
{
    (void)replay, (void)step;
    struct work *work = observer->subject;
    const struct failure *failure = work->failure;
    struct sorting sorting = {work, {0}};
    ledger_visit(work->process->ledger, sort_holding, &sorting);
    if (work->is_loading)
        model_loads_hold(&work->loads,
                         &(struct holding){smaller(failure->bytes, RECORD_MAX_BYTES),
                                           failure->stack, .label = failure->label,
                                           .birth = {failure->step, failure->time_us, 0}},
                         true);
    model_loads_compare(&work->loads);
    if (work->is_loading)
        work->start_us = work->loads.all.items[work->loads.all.count - 1].time_us;

    LIST_SORT(sorting.earlier, by_stack_and_birth);
    struct kept *kept = NULL;
    FOR_EACH (holding, sorting.earlier) {
        if (!kept || kept->stack != holding->stack)
            *(kept = LIST_ADD(work->kept)) =
                (struct kept){holding->stack, holding->label, .first_step = holding->birth.step,
                              .first_us = holding->birth.time_us, .rounds = 1};
        else
            kept->rounds += is_other_round(work, holding - 1, holding);
        kept->bytes += holding->bytes;
        kept->count++;
        kept->stranded_bytes += holding->stranded_bytes;
        kept->last_us = holding->birth.time_us;
        kept->last_step = holding->birth.step;
        kept->least_bytes =
            kept->count == 1 ? holding->bytes : smaller(kept->least_bytes, holding->bytes);
        keep_larger(&kept->most_bytes, holding->bytes);
    }
    FOR_EACH (each, work->kept) {
        each->rounds += each->rounds > 2 && growth_of(work, each->stack)->live_count > each->count;
        judge_growth(each, growth_of(work, each->stack));
        each->is_set_up = !growth_of(work, each->stack)->is_restored && is_set_up(work, each);
    }
    LIST_SORT(work->kept, largest_first);
    observer_want(observer, 0);
    work->process = NULL;
    return 0;
}

static void watch_until_taken(const struct holding *holding, int sign, void *watcher)
{
    if (((const struct work *)watcher)->process)
        see_change(holding, sign, watcher);
}

static void begin(struct observer *observer, struct replay *replay)
{
    struct work *work = observer->subject;
    work->process = &replay->processes.items[work->failure->process->index];
    struct stack_roles roles = stack_roles_of(&work->failure->process->ledger->catalog);
    work->growth = keep_zeroed(roles.count, sizeof *work->growth);
    rounds_begin(&work->rounds, roles);
    model_loads_begin(&work->loads, work->process, roles);
    process_watch(work->process, watch_until_taken, work);
}

struct observer work_observer(struct work *work, const struct failure *failure)
{
    *work = (struct work){.failure = failure};
    return (struct observer){work,          .begin = begin,
                             .see = see,    .interests = SEES_ALLOCATIONS | SEES_THE_REST,
                             .reach = take, .due_step = failure->step};
}
