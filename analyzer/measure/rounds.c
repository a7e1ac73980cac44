/* Keeps the uses of the current round, and those of the highest round of each kind. */
#include "analyzer/measure/rounds.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/hash.h"

enum {
    MAX_USES = 1 << 17,
    MAX_KINDS = 48,
    MAX_RECORDS = 1024,
    MAX_SITES = 64,
    KEPT_PEAKS = 16,
    LINE_TENSORS = 8,
    LAYER_TENSORS = 32,
    PAIR = 2,
};

struct peak_record {
    uint32_t model_class, model;
    enum phase phase;
    uint64_t start_up_bytes;
    uint64_t peaks[KEPT_PEAKS]; /* each was the highest yet */
    size_t count;
};

void rounds_begin(struct rounds *rounds, struct stack_roles roles)
{
    *rounds =
        (struct rounds){roles, .last_steps = keep_zeroed(roles.count, sizeof *rounds->last_steps)};
}

/* Only activations that no rule gives to a tower differ from class to class. Two objects of one
 * class, such as a teacher and its student, are two models. */
static struct peak_record *find_record(const struct rounds *rounds, const struct round *round,
                                       enum phase phase)
{
    FOR_EACH (record, rounds->records) {
        bool is_alike = record->model_class != round->model_class
                            ? phase != PHASE_ACTIVATIONS
                            : !record->model || !round->model || record->model == round->model;
        if (record->phase == phase && is_alike)
            return record;
    }
    return NULL;
}

static void record_peak(struct rounds *rounds, const struct round *round, enum phase phase)
{
    struct peak_record *record = find_record(rounds, round, phase);
    uint64_t bytes = round->peak_phase_bytes[phase];
    if (!record && rounds->records.count == MAX_RECORDS)
        return;
    if (!record)
        *(record = LIST_ADD(rounds->records)) =
            (struct peak_record){round->model_class, round->model, .phase = phase};
    if (round->is_start_up) {
        keep_larger(&record->start_up_bytes, bytes);
    } else if (!record->count || bytes > record->peaks[record->count - 1]) {
        if (record->count == KEPT_PEAKS)
            memmove(record->peaks, record->peaks + 1, --record->count * sizeof *record->peaks);
        record->peaks[record->count++] = bytes;
    }
}

void rounds_see_load(struct rounds *rounds)
{
    FOR_EACH (record, rounds->records)
        record->model = 0;
    rounds->has_twins = rounds->follows_twins_graph = false;
    rounds->call.model = 0;
}

struct earlier_peaks rounds_earlier_peaks(const struct rounds *rounds, enum phase phase)
{
    const struct peak_record *record = find_record(rounds, &rounds->now, phase);
    if (!record)
        return (struct earlier_peaks){0};
    return (struct earlier_peaks){record->start_up_bytes,
                                  record->count ? record->peaks[record->count - 1] : 0,
                                  record->peaks[record->count / 2]};
}

void rounds_leave_out(struct rounds *rounds, uint32_t stack, uint64_t step)
{
    struct round *round = &rounds->now;
    for (struct use *use = round->uses; use && use < round->uses + round->count; use++)
        if (use->stack == stack && use->death == USE_IS_LIVE && use->step != step)
            use->bytes = 0;
}

void rounds_were_start_up(struct rounds *rounds)
{
    FOR_EACH (record, rounds->records) {
        keep_larger(&record->start_up_bytes, record->count ? record->peaks[record->count - 1] : 0);
        *record = (struct peak_record){record->model_class, record->model, record->phase,
                                       .start_up_bytes = record->start_up_bytes};
    }
    FOR_EACH (round, rounds->highest) {
        round->kind += !round->is_start_up;
        round->is_start_up = true;
    }
}

bool rounds_have_passed(const struct rounds *rounds)
{
    FOR_EACH (round, rounds->highest)
        if (round->site || !rounds->sees_passes)
            return true;
    return false;
}

bool rounds_have_trained(const struct rounds *rounds, uint64_t site)
{
    FOR_EACH (trained, rounds->trained_sites)
        if (!site || *trained == site)
            return true;
    return false;
}

static void note_trained(struct rounds *rounds, uint64_t site)
{
    if (rounds->trained_sites.count < MAX_SITES && !rounds_have_trained(rounds, site))
        *LIST_ADD(rounds->trained_sites) = site;
}

/* The round's uses go to the list, and it is given the memory of those that they replace. */
static void keep_if_highest(struct rounds *rounds, struct round *round)
{
    struct round *rival = NULL;
    FOR_EACH (other, rounds->highest) {
        bool is_lowest =
            rounds->highest.count == MAX_KINDS && (!rival || other->peak_bytes < rival->peak_bytes);
        rival = other->kind == round->kind || is_lowest ? other : rival;
        if (other->kind == round->kind)
            break;
    }
    if (!rival)
        rival = LIST_ADD(rounds->highest);
    if (round->peak_bytes > rival->peak_bytes) {
        struct round replaced = *rival;
        *rival = *round;
        round->uses = replaced.uses;
        round->capacity = replaced.capacity;
    }
}

static void learn_from(struct rounds *rounds, struct round *round)
{
    uint64_t phases = 0;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        if (round->peak_phase_bytes[phase])
            record_peak(rounds, round, phase);
        phases = 2 * phases + !!round->peak_phase_bytes[phase];
    }
    const struct stack_role *first = stack_role(rounds->roles, round->uses[0].stack);
    round->kind = hash_mix(hash_mix(round->model_class ? round->model_class : first->line, phases),
                           2 * first->grad_mode + round->is_start_up);
    keep_if_highest(rounds, round);
}

void rounds_cut(struct rounds *rounds, bool is_spoilt)
{
    struct round *round = &rounds->now;
    if (!round->count)
        return;
    /* A loss and its backward pass may seem a round of their own. */
    uint64_t site = rounds->last_site = round->site ? round->site : rounds->last_site;
    if (round->has_backward)
        note_trained(rounds, site);
    if (!is_spoilt && !round->is_spoilt)
        learn_from(rounds, round);
    memset(&round->site, 0, offsetof(struct round, arguments) - offsetof(struct round, site));
    round->count = 0;
    round->argument_count = 0;
}

/* The depth of the frame in which a Python program went back to an earlier line, or else the
 * stack's own. */
static unsigned loop_depth(const struct catalog *catalog, uint32_t before, uint32_t now)
{
    struct parting parting = stacks_part(catalog, before, now);
    return parting.is_in_one_function && parting.to->line < parting.from->line
               ? parting.depth
               : stacks_part(catalog, now, now).depth;
}

/* Layers and chunks are loops too, but deeper ones than the loop over requests. */
static bool comes_round_again(struct rounds *rounds, const struct allocation *allocation)
{
    const struct round *round = &rounds->now;
    const struct use *last = &round->uses[round->count - 1];
    uint64_t seen_step = rounds->last_steps[allocation->stack % rounds->roles.count];
    /* One line of Python makes a few tensors. */
    uint32_t turns = allocation->step->record->type == VLMT_ALLOC ? 1 : LINE_TENSORS;
    bool is_same_line =
        last->stack == allocation->stack && (round->site || rounds->same_stack_count < turns);
    /* A lone module, such as a Linear, is all the model that some programs have. */
    const struct stack_role *role = stack_role(rounds->roles, allocation->stack);
    bool is_called_again = role->innermost == FRAME_PROJECTION && !rounds->has_seen_model;
    if (!seen_step || (rounds->last_free_step <= seen_step && !is_called_again) || is_same_line)
        return false;
    if (!role->is_python)
        return seen_step >= round->uses[0].step;
    unsigned depth = loop_depth(rounds->roles.catalog, last->stack, allocation->stack);
    if (rounds->loop_depth && depth > rounds->loop_depth)
        return false;
    bool is_outer = rounds->loop_depth && depth < rounds->loop_depth && !round->site;
    if (seen_step < round->uses[0].step && !is_outer)
        return false;
    rounds->loop_depth = depth;
    return true;
}

/* A line or two have filled a list of tensors, as for weights, and other code now follows. */
static bool ends_set_up(const struct rounds *rounds, const struct allocation *allocation)
{
    const struct round *round = &rounds->now;
    if (round->site || round->count < LINE_TENSORS ||
        rounds->last_steps[allocation->stack % rounds->roles.count])
        return false;
    unsigned changes = 0;
    for (const struct use *use = round->uses + round->count - LINE_TENSORS;
         use < round->uses + round->count; use++) {
        if (use->death != USE_IS_LIVE || use->label.phase != PHASE_UNKNOWN)
            return false;
        changes += use > round->uses && use->stack != use[-1].stack;
    }
    return changes <= 2;
}

/* A line such as `self.stem(x.half()).contiguous()` makes a tensor, calls a module and makes
 * another. The tracer takes that other for the first of a new pass. */
static bool is_first_line_again(const struct rounds *rounds, const struct allocation *allocation)
{
    const struct round *round = &rounds->now;
    const struct stack_role *role = stack_role(rounds->roles, allocation->stack);
    return round->count <= LINE_TENSORS && round->model == rounds->announced_model &&
           role->site == round->site && role->depth == 1 && role->innermost == FRAME_MODEL &&
           round->live_bytes && !round->is_spoilt;
}

/* One operation may make many tensors, and the tracer may take a late one for a new pass's first.
 */
static bool is_same_operation(const struct rounds *rounds, const struct allocation *allocation)
{
    const struct round *round = &rounds->now;
    return round->count <= 4 * LINE_TENSORS && round->model == rounds->announced_model &&
           allocation->stack == rounds->last_stack && !round->is_spoilt &&
           2 * round->live_bytes > round->peak_bytes;
}

/* Whether the round has built a graph, and `role` may add to it. */
static bool awaits_backward(const struct rounds *rounds, const struct stack_role *role)
{
    const struct round *round = &rounds->now;
    return round->site && !round->has_backward && role->grad_mode == GRAD_ON &&
           stack_role(rounds->roles, round->uses[0].stack)->grad_mode == GRAD_ON;
}

static bool has_site(const struct rounds *rounds, uint64_t site)
{
    for (uint32_t i = rounds->now.count; i--;)
        if (stack_role(rounds->roles, rounds->now.uses[i].stack)->site == site)
            return true;
    return false;
}

/* A loop over batches makes an input before each call, and a pair does not. */
static bool is_next_batch(const struct rounds *rounds, uint64_t site)
{
    return site == rounds->call.site ? rounds->last_stack == rounds->call.stack_before
                                     : has_site(rounds, site);
}

/* A loss or a head may be a module of its own, which is given what the pass has made. A step of
 * training may also call its model again: on its own output, or for a pair. */
static bool extends_graph(const struct rounds *rounds, const struct stack_role *role)
{
    const struct round *round = &rounds->now;
    if (round->is_spoilt || !awaits_backward(rounds, role))
        return false;
    bool is_given_graph = false;
    for (size_t i = 0; i < rounds->announced_count; i++)
        is_given_graph |= !rounds->announced[i].owner && rounds->announced[i].requires_grad;
    if (is_given_graph && role->site != round->site)
        return true;
    if (rounds_have_trained(rounds, 0) &&
        !(rounds_have_trained(rounds, round->site) && rounds_have_trained(rounds, role->site)))
        return false;
    return rounds->has_optimizer && round->model == rounds->announced_model &&
           2 * round->live_bytes > round->peak_bytes &&
           (is_given_graph || !is_next_batch(rounds, role->site));
}

static bool is_of_backward(const struct rounds *rounds, const struct allocation *allocation)
{
    return allocation->label.phase == PHASE_GRADIENTS ||
           role_is_within(stack_role(rounds->roles, allocation->stack), FRAME_RECOMPUTATION);
}

static bool begins_round(struct rounds *rounds, const struct allocation *allocation)
{
    const struct round *round = &rounds->now;
    const struct use *first = round->uses, *last = &round->uses[round->count - 1];
    const struct stack_role *role = stack_role(rounds->roles, allocation->stack);
    if (round->count == MAX_USES)
        return true;
    if (rounds->is_pass_announced) {
        bool goes_on = is_first_line_again(rounds, allocation) ||
                       is_same_operation(rounds, allocation) || extends_graph(rounds, role) ||
                       is_of_backward(rounds, allocation);
        rounds->announced_count = goes_on ? 0 : rounds->announced_count;
        return !goes_on;
    }
    if (role->site)
        return !rounds->sees_passes &&
               (role->site != round->site || !stack_role(rounds->roles, last->stack)->site ||
                (allocation->stack == first->stack && last->stack != first->stack &&
                 !role_is_within(role, FRAME_LAYER)));
    if (is_of_backward(rounds, allocation) || allocation->label.phase == PHASE_OPTIMIZER_STATE)
        return false;
    if (role_is_within(role, FRAME_LAYER))
        return !role_is_in_model(stack_role(rounds->roles, last->stack));
    if (!round->live_bytes || (!round->site && allocation->label.stage != last->label.stage))
        return true;
    if (ends_set_up(rounds, allocation)) {
        rounds->now.is_spoilt = true; /* it was no work to compare a pass with */
        return true;
    }
    /* A loss may take many lines and loops, and its graph still leads back into the pass. */
    return !(awaits_backward(rounds, role) && 2 * round->live_bytes > round->peak_bytes) &&
           comes_round_again(rounds, allocation);
}

static void add_use(struct round *round, const struct allocation *allocation)
{
    if (round->count == round->capacity) {
        round->capacity = 2 * round->capacity + 64;
        struct use *uses = keep_zeroed(round->capacity, sizeof *uses);
        round->uses = round->count ? memcpy(uses, round->uses, round->count * sizeof *uses) : uses;
    }
    enum phase phase = allocation->label.phase;
    uint64_t bytes = smaller(allocation->bytes, RECORD_MAX_BYTES);
    round->uses[round->count++] = (struct use){
        bytes, allocation->step->number, allocation->stack, USE_IS_LIVE, allocation->label, false};
    keep_larger(&round->peak_bytes, round->live_bytes += bytes);
    keep_larger(&round->peak_phase_bytes[phase], round->phase_bytes[phase] += bytes);
    round->has_backward |= phase == PHASE_GRADIENTS;
    round->is_spoilt |= allocation->has_failed;
}

static void note_call(struct rounds *rounds, const struct stack_role *role)
{
    struct round *round = &rounds->now;
    if (round->count > 4 * LINE_TENSORS && rounds->call.model == rounds->announced_model) {
        round->calls[0] = round->calls[1];
        round->calls[1] = round->count;
    }
    if (rounds->call.model && rounds->call.model != rounds->announced_model &&
        rounds->call.model_class == role->model_class) {
        rounds->has_twins = true;
        rounds->follows_twins_graph = rounds->call.grad_mode == GRAD_ON;
    } else if (rounds->call.model != rounds->announced_model) {
        rounds->follows_twins_graph = false;
    }
    rounds->call = (struct model_call){role->site, role->model_class, rounds->announced_model,
                                       rounds->last_stack, role->grad_mode};
}

void rounds_see(struct rounds *rounds, const struct allocation *allocation)
{
    struct round *round = &rounds->now;
    const struct stack_role *role = stack_role(rounds->roles, allocation->stack);
    if (round->count && begins_round(rounds, allocation))
        rounds_cut(rounds, false);
    if (!round->count) {
        rounds->step_before = rounds->last_steps[rounds->last_stack % rounds->roles.count];
        rounds->starts[rounds->count++ % ROUNDS_REMEMBERED] = allocation->step->number;
        round->site = role->site;
        round->model_class = role->model_class;
        round->model = rounds->is_pass_announced ? rounds->announced_model : 0;
        round->is_start_up = stage_is_start_up(allocation->label.stage);
    }
    for (size_t i = 0; i < rounds->announced_count; i++)
        if (round->argument_count < ROUND_MAX_ARGUMENTS)
            round->arguments[round->argument_count++] = rounds->announced[i];
    if (rounds->is_pass_announced && role->site && !is_of_backward(rounds, allocation))
        note_call(rounds, role);
    rounds->announced_count = 0;
    rounds->is_pass_announced = false;
    rounds->same_stack_count =
        allocation->stack == rounds->last_stack ? rounds->same_stack_count + 1 : 1;
    rounds->last_stack = allocation->stack;
    rounds->last_steps[allocation->stack % rounds->roles.count] = allocation->step->number;
    if (rounds->unwound_site && is_of_backward(rounds, allocation))
        note_trained(rounds, rounds->unwound_site);
    rounds->unwound_site = 0;
    rounds->has_seen_model |= role_is_in_model(role);
    add_use(round, allocation);
}

/* Keys and values are both made, and the layer may end, before the old ones are freed. An old
 * output that is dropped after the pass seems to be replaced too, but only in the last layer. */
static void note_replacement(struct rounds *rounds, const struct stack_role *freed)
{
    struct round *round = &rounds->now;
    unsigned found = 0;
    for (uint32_t back = 1; back <= smaller(round->count, LAYER_TENSORS) && found < PAIR; back++) {
        struct use *use = &round->uses[round->count - back];
        if (use->stack >= rounds->roles.count ||
            rounds->roles.by_id[use->stack].line != freed->line)
            continue;
        found++;
        round->replacements += !use->replaces && role_is_in_model(freed);
        use->replaces = true;
        rounds->roles.by_id[use->stack].has_replaced |= round->replacements > PAIR;
    }
}

void rounds_see_free(struct rounds *rounds, const struct holding *holding, uint64_t step)
{
    struct round *round = &rounds->now;
    uint32_t low = 0, high = round->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (round->uses[middle].step < holding->birth.step)
            low = middle + 1;
        else
            high = middle;
    }
    struct use *use = low < round->count ? &round->uses[low] : NULL;
    keep_larger(&rounds->last_free_step, step);
    /* A backward pass frees what each model that it goes through has saved. */
    const struct stack_role *role = stack_role(rounds->roles, holding->stack);
    if (step && round->count && round->uses[round->count - 1].label.phase == PHASE_GRADIENTS &&
        role->site && role->grad_mode == GRAD_ON)
        rounds->unwound_site = role->site;
    if (step && round->count && holding->birth.step < round->uses[0].step)
        note_replacement(rounds, role);
    if (!use || use->step != holding->birth.step || use->death != USE_IS_LIVE)
        return;
    use->death = round->count;
    round->live_bytes -= use->bytes;
    round->phase_bytes[use->label.phase] -= use->bytes;
}

void rounds_see_fact(struct rounds *rounds, const struct record *record)
{
    if (record->type == VLMT_PASS) {
        rounds->is_pass_announced = rounds->sees_passes = true;
        rounds->announced_model = (uint32_t)record->pass.model;
        rounds->announced_count = 0;
    } else if (rounds->announced_count < ROUND_MAX_ARGUMENTS) {
        struct argument *argument = &rounds->announced[rounds->announced_count++];
        *argument =
            (struct argument){(uint32_t)record->argument.name, (uint32_t)record->argument.owner,
                              .requires_grad = record->argument.flags & VLMT_REQUIRES_GRAD};
        while (argument->rank < 5 && record->argument.sizes[argument->rank]) {
            argument->sizes[argument->rank] =
                smaller(record->argument.sizes[argument->rank], 1ULL << 40);
            argument->rank++;
        }
    }
}

size_t rounds_index_of(const struct rounds *rounds, uint64_t step)
{
    size_t oldest = less_by(rounds->count, ROUNDS_REMEMBERED), low = oldest, high = rounds->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (rounds->starts[middle % ROUNDS_REMEMBERED] <= step)
            low = middle + 1;
        else
            high = middle;
    }
    return low > oldest ? low : 0;
}

void rounds_cut_failed(struct rounds *rounds)
{
    if (rounds->now.site)
        rounds->failed[rounds->failed_count++ % FAILED_ROUNDS_REMEMBERED] = rounds->count;
    rounds_cut(rounds, true);
}

bool rounds_is_of_failed_pass(const struct rounds *rounds, uint64_t step)
{
    size_t index = rounds->failed_count ? rounds_index_of(rounds, step) : 0;
    for (size_t i = 0; i < smaller(rounds->failed_count, FAILED_ROUNDS_REMEMBERED); i++)
        if (rounds->failed[i] == index)
            return true;
    return false;
}
