/* Where no model marks the rounds off, a stack's own allocations do: a free lies between two, or a
 * pause. */
#include "analyzer/measure/kept.h"

#include <stdlib.h>

#include "analyzer/measure/holders.h"

enum {
    /* These stand for a round among tensors whose rounds are unknown: old or restored ones. */
    LONG_ROUND_STEPS = 4096,
    MOMENT_US = 50 * 1000,
    PAUSE_US = 8 * 1000,
    PILE_ROUNDS = 3,
    TIGHT_STEPS = 32,
    INPUT_STEPS = 12,
};

/* Counted in the rounds in which the stack allocates. */
struct stack_growth {
    uint32_t live_count, most_count;
    uint32_t last_round, rounds, rises, first_rise, last_rise;
    uint32_t regrowths;      /* in a row */
    uint32_t errors_by_rise; /* the process's, at the last */
    uint64_t last_bytes;
    bool is_restored;

    /* While a state is read: what was live before it, and what only it tells of. */
    uint32_t earlier_count, unseen_count;
    uint64_t unseen_bytes; /* of the last */
};

struct growth {
    struct stack_growth *by_stack;
    size_t count;
    uint32_t errors; /* that PyTorch has raised */
};

struct growth *growth_new(struct stack_roles roles)
{
    struct growth *growth = keep_zeroed(1, sizeof *growth);
    *growth = (struct growth){keep_zeroed(roles.count, sizeof *growth->by_stack), roles.count, 0};
    return growth;
}

static struct stack_growth *growth_of(const struct growth *growth, uint32_t stack)
{
    return &growth->by_stack[stack < growth->count ? stack : 0];
}

void growth_see_change(struct growth *growth, const struct holding *holding, int sign,
                       bool is_restored)
{
    struct stack_growth *own = growth_of(growth, holding->stack);
    own->live_count = sign > 0 ? own->live_count + 1 : (uint32_t)less_by(own->live_count, 1);
    own->is_restored |= is_restored;
    own->unseen_count += is_restored;
    own->unseen_bytes = is_restored ? holding->bytes : own->unseen_bytes;
}

void growth_forget_live(struct growth *growth)
{
    for (struct stack_growth *own = growth->by_stack; own < growth->by_stack + growth->count;
         own++) {
        own->earlier_count = own->live_count;
        own->live_count = own->unseen_count = 0;
    }
}

/* `held_count` is of the stack's earlier allocations that are still live. */
static void count_round(struct stack_growth *own, uint32_t held_count, uint64_t bytes)
{
    own->rounds++;
    if (held_count > own->most_count) {
        own->most_count = held_count;
        own->first_rise = own->rises++ ? own->first_rise : own->rounds;
        own->last_rise = own->rounds;
    }
    own->regrowths = held_count == 1 && bytes > own->last_bytes ? own->regrowths + 1 : 0;
}

void growth_see(struct growth *growth, const struct allocation *allocation, uint64_t round)
{
    struct stack_growth *own = growth_of(growth, allocation->stack);
    growth->errors +=
        allocation->has_failed && allocation->step->record->failure.memory == VLMT_TORCH;
    if (own->last_round == (uint32_t)round)
        return;
    own->last_round = (uint32_t)round;
    if (allocation->has_failed && allocation->bytes == own->last_bytes)
        return;
    count_round(own, own->live_count - (!allocation->has_failed && own->live_count),
                allocation->bytes);
    own->errors_by_rise = own->last_rise == own->rounds ? growth->errors : own->errors_by_rise;
    own->last_bytes = allocation->has_failed ? own->last_bytes : allocation->bytes;
}

void growth_see_skipped(struct growth *growth)
{
    for (struct stack_growth *own = growth->by_stack; own < growth->by_stack + growth->count; own++)
        for (uint32_t i = 0; i < own->unseen_count; i++) {
            bool is_replaced = own->earlier_count == 1 && own->live_count == 1;
            uint64_t held_count = smaller(own->earlier_count + i, less_by(own->live_count, 1));
            count_round(own, is_replaced ? 1 : (uint32_t)held_count, own->unseen_bytes);
            own->last_bytes = own->unseen_bytes;
        }
}

bool kept_is_input(const struct kept *kept, const struct rounds *rounds)
{
    return !rounds->now.count || kept->last_step + INPUT_STEPS >= rounds->step_before;
}

bool kept_is_last_result(const struct kept *kept, const struct failure *failure)
{
    return kept->stack == failure->stack && kept->rounds == 1 && kept->bytes >= failure->bytes / 2;
}

struct gathering {
    const struct growth *growth;
    struct rounds *rounds;
    const struct failure *failure;
};

static bool is_other_round(const struct gathering *from, const struct holding *one,
                           const struct holding *next)
{
    const struct birth *a = &one->birth, *b = &next->birth;
    if (!from->rounds->has_seen_model &&
        !role_is_in_model(stack_role(from->rounds->roles, one->stack)) &&
        stack_role(from->rounds->roles, one->stack)->grad_mode != GRAD_ON &&
        (a->wave != b->wave ||
         (b->time_us >= a->time_us + PAUSE_US && one->label.phase != PHASE_KV_CACHE)))
        return true;
    size_t round = rounds_index_of(from->rounds, a->step);
    if (growth_of(from->growth, one->stack)->is_restored || !round)
        return a->time_us / MOMENT_US != b->time_us / MOMENT_US ||
               (!round && a->step + LONG_ROUND_STEPS < b->step);
    return round != rounds_index_of(from->rounds, b->step);
}

static struct kept sum_up(const struct gathering *from, const struct holding *first,
                          const struct holding *end)
{
    struct kept kept = {first->stack,
                        first->label,
                        .first_step = first->birth.step,
                        .first_us = first->birth.time_us,
                        .least_bytes = first->bytes,
                        .rounds = 1};
    for (const struct holding *holding = first; holding < end; holding++) {
        kept.rounds += holding > first && is_other_round(from, holding - 1, holding);
        kept.bytes += holding->bytes;
        kept.failed_bytes +=
            rounds_is_of_failed_pass(from->rounds, holding->birth.step) ? holding->bytes : 0;
        kept.count++;
        kept.stranded_bytes += holding->stranded_bytes;
        kept.last_us = holding->birth.time_us;
        kept.last_step = holding->birth.step;
        kept.least_bytes = smaller(kept.least_bytes, holding->bytes);
        keep_larger(&kept.most_bytes, holding->bytes);
    }
    return kept;
}

/* A leak has work between its allocations. A loop that fills a list of tensors, as for weights, has
 * next to none. */
static bool is_set_up(const struct gathering *from, const struct kept *kept)
{
    uint64_t gap_steps = less_by(kept->last_step, kept->first_step) /
                         (kept->rounds > 2 ? kept->rounds : kept->count);
    bool is_saving =
        kept->rounds == 1 && stack_role(from->rounds->roles, kept->stack)->grad_mode == GRAD_ON;
    if (kept->label.phase != PHASE_UNKNOWN || kept->label.stage == STAGE_SERVE || kept->count < 2 ||
        gap_steps > (is_saving ? TIGHT_STEPS / 4 : TIGHT_STEPS) ||
        growth_of(from->growth, kept->stack)->is_restored)
        return false;
    return kept->last_step + 2 * TIGHT_STEPS < from->failure->step ||
           kept->most_bytes > 2 * kept->least_bytes;
}

/* After a failure, the work may no longer get as far as the line that leaks. */
static bool has_stopped(const struct gathering *from, const struct kept *kept)
{
    uint64_t span_steps = less_by(kept->last_step, kept->first_step);
    return !from->failure->follows_failures && !growth_of(from->growth, kept->stack)->is_restored &&
           less_by(from->failure->step, kept->last_step) >
               larger(2 * span_steps, 16 * span_steps / kept->rounds);
}

static void judge(const struct gathering *from, struct kept *kept)
{
    const struct stack_growth *growth = growth_of(from->growth, kept->stack);
    uint64_t interval =
        growth->rises > 1 ? (growth->last_rise - growth->first_rise) / (growth->rises - 1) : 1;
    kept->is_set_up = is_set_up(from, kept);
    /* A pass that fails has no result to keep. The last failure's own is in the margin. */
    uint64_t failed_rounds = less_by(from->growth->errors - growth->errors_by_rise, 1);
    kept->is_levelled =
        growth->rises && growth->rounds - growth->last_rise > 3 * interval + 1 + failed_rounds;
    kept->has_stopped = has_stopped(from, kept);
    kept->is_regrown = kept->count == 1 && growth->regrowths >= 2;
    if (kept->is_regrown) {
        kept->rounds = growth->regrowths + 1;
        kept->is_levelled = kept->has_stopped = false;
    } else if (kept->rounds >= PILE_ROUNDS &&
               (growth->live_count > kept->count || kept->stack == from->failure->stack)) {
        kept->rounds++; /* the current one adds to it too */
    }
}

static bool is_set_aside(const struct gathering *from, const struct holding *first,
                         const struct holding *end)
{
    uint64_t waves = 0;
    for (const struct holding *holding = first; holding < end; holding++)
        waves |= birth_wave_bit(holding->birth);
    return stack_role(from->rounds->roles, first->stack)->is_set_aside &&
           !waves_are_many(waves, first->label);
}

/* Takes one stack's holdings. */
static void gather(const struct gathering *from, const struct holding *first,
                   const struct holding *end, kept_list *all)
{
    struct round *now = &from->rounds->now;
    if (is_set_aside(from, first, end))
        return;
    struct kept kept = sum_up(from, first, end);
    const struct stack_role *role = stack_role(from->rounds->roles, kept.stack);
    if (!from->rounds->has_seen_model && role->grad_mode != GRAD_ON && kept.rounds >= PILE_ROUNDS) {
        rounds_leave_out(from->rounds, kept.stack, from->failure->step);
    } else {
        while (now->count && end > first && end[-1].birth.step >= now->uses[0].step)
            end--;
        if (end == first)
            return;
        kept = sum_up(from, first, end);
    }
    judge(from, &kept);
    *LIST_ADD(*all) = kept;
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

kept_list kept_gather(holding_list live, const struct growth *growth, struct rounds *rounds,
                      const struct failure *failure)
{
    struct gathering from = {growth, rounds, failure};
    kept_list all = {0};
    LIST_SORT(live, by_stack_and_birth);
    for (size_t first = 0, end = 0; first < live.count; first = end) {
        while (end < live.count && live.items[end].stack == live.items[first].stack)
            end++;
        gather(&from, live.items + first, live.items + end, &all);
    }
    LIST_SORT(all, largest_first);
    return all;
}
