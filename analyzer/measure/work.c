/* Hands each allocation to the loads or the rounds, and at the failure sorts what is live. */
#include "analyzer/measure/work.h"

#include "analyzer/measure/load_comparison.h"

static void see_change(const struct holding *holding, int sign, void *watcher)
{
    struct work *work = watcher;
    const struct record *record = &work->process->next;
    if (holding->device != work->failure->ordinal)
        return;
    /* What was known before a state keeps its step. All else has that of the record before. */
    growth_see_change(work->growth, holding, sign,
                      (record->type == VLMT_LIVE_TENSOR || record->type == VLMT_LIVE_BLOCK) &&
                          holding->birth.step + 1 >= work->process->ledger->now.step);
    if (record->type == VLMT_TENSOR || record->type == VLMT_TENSOR_FREE)
        overlap_see_change(&work->overlap, work->process->reader.cursor.thread,
                           stack_role(work->rounds.roles, holding->stack), holding->bytes, sign,
                           work->process->ledger->now.step);
    if (sign < 0)
        rounds_see_free(&work->rounds, holding,
                        record->type == VLMT_TENSOR ? 0 : work->process->ledger->now.step);
}

static void see_allocation(struct work *work, const struct allocation *allocation)
{
    if (work->is_after_failure)
        rounds_cut_failed(&work->rounds);
    work->is_after_failure = allocation->has_failed;
    if (!allocation->has_failed)
        work->module = (struct module_count){0};
    size_t load_count = work->loads.loader_lines.count;
    work->is_loading = model_loads_see(&work->loads, allocation);
    work->is_setting_aside = stack_role(work->rounds.roles, allocation->stack)->is_set_aside;
    if (!work->is_loading && !work->is_setting_aside) {
        casts_see(&work->casts, work->rounds.roles, allocation->stack);
        rounds_see(&work->rounds, allocation);
        inputs_see_allocation(&work->inputs, &work->rounds, allocation);
        growth_see(work->growth, allocation, work->rounds.count);
        work->start_us = work->rounds.now.count == 1 ? allocation->step->time_us : work->start_us;
    } else if (!stack_role(work->rounds.roles, allocation->stack)->site) {
        rounds_cut(&work->rounds, work->loads.loader_lines.count > load_count);
        if (work->is_loading && work->loads.all.count &&
            work->loads.all.items[work->loads.all.count - 1].count == 1)
            rounds_see_load(&work->rounds);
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
    if (record_is_out_of_memory(record))
        inputs_see_failure(&work->inputs, step);
    if (record->type == VLMT_TENSOR || record->type == VLMT_ALLOC ||
        record_is_out_of_memory(record)) {
        if (is_here && allocation_read(&allocation, step))
            see_allocation(work, &allocation);
    } else if (record->type == VLMT_PASS || record->type == VLMT_ARGUMENT) {
        rounds_see_fact(&work->rounds, record);
        if (record->type == VLMT_PASS)
            overlap_see_pass(&work->overlap, step->thread, step->number);
    } else if (record->type == VLMT_INPUT) {
        inputs_see_record(&work->inputs, step);
    } else if (record->type == VLMT_LOAD || record->type == VLMT_MODEL_FILE) {
        model_loads_see_fact(&work->loads, record);
    } else if (record->type == VLMT_OPTIMIZER) {
        work->optimizer = (uint32_t)record->optimizer.class_name;
        work->optimized_bytes = smaller(record->optimizer.bytes, RECORD_MAX_BYTES);
    } else if (record->type == VLMT_MODULE && record->module.bytes < RECORD_MAX_BYTES) {
        work->module = record->module;
        model_loads_see_fact(&work->loads, record);
    } else if (record->type == VLMT_STATE) {
        rounds_cut(&work->rounds, true);
        growth_forget_live(work->growth);
        work->overlap = (struct overlap){0};
        work->inputs.has_gap |= !step->process->skipped;
    } else if (record->type == VLMT_STATE_END && step->process->skipped) {
        growth_see_skipped(work->growth);
    }
}

struct sorting {
    struct work *work;
    holding_list live;
};

static void sort_holding(const struct holding *holding, void *argument)
{
    struct sorting *sorting = argument;
    struct work *work = sorting->work;
    if (holding->device != work->failure->ordinal || model_loads_hold(&work->loads, holding, false))
        return;
    work->set_aside_count += work->is_setting_aside && holding->stack == work->failure->stack;
    *LIST_ADD(sorting->live) = *holding;
}

static uint64_t take(struct observer *observer, struct replay *replay, const struct step *step)
{
    (void)replay;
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
    model_loads_end(&work->loads);
    loads_compare(&work->loads);
    overlap_end(&work->overlap, step->thread);
    if (work->is_loading)
        work->start_us = work->loads.all.items[work->loads.all.count - 1].time_us;

    work->kept = kept_gather(sorting.live, work->growth, &work->rounds, failure);
    FOR_EACH (kept, work->kept)
        work->is_setting_aside &= kept->stack != failure->stack;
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
    work->growth = growth_new(roles);
    rounds_begin(&work->rounds, roles);
    work->rounds.has_optimizer = work->failure->process->has_optimizer; /* told only at a failure */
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
