/* Pairs the nth allocation of each line with the same line's nth in the earlier pass. */
#include "analyzer/diagnose/forecast/earlier_pass.h"

#include <math.h>
#include <stdlib.h>

enum {
    UNPAIRED = UINT32_MAX,
    MAX_TRIED = 256,
    RECENT_COUNT = 7,
    MAX_WORKSPACES = 3,
    MOST_GROWTH = 500,           /* beyond this, the earlier pass had too little in it to go by */
    FULL_WEIGHT_BYTES = 4 * MIB, /* a smaller tensor may have a size of its own, or be rounded */
};

struct place {
    uint64_t line;
    uint32_t index;
};

struct pairing {
    need_list now, then;
    uint32_t *twins;                            /* for each of `now`, an index in `then` */
    double growths[PHASE_COUNT], matrix_growth; /* 0 if nothing shows it */
};

static bool has_line(const struct evidence *evidence, const struct round *round, uint64_t line)
{
    for (uint32_t i = 0; i < round->count; i++)
        if (evidence_role(evidence, round->uses[i].stack)->line == line)
            return true;
    return false;
}

static enum grad_mode grad_mode_of(const struct evidence *evidence, const struct round *round)
{
    return round->count ? evidence_role(evidence, round->uses[0].stack)->grad_mode : GRAD_UNKNOWN;
}

/* The highest one, of those that are most like the present one. */
static const struct round *choose(const struct evidence *evidence, uint64_t line)
{
    const struct round *now = &evidence->work->rounds.now, *chosen = NULL;
    unsigned chosen_likeness = 0;
    FOR_EACH (round, evidence->work->rounds.highest) {
        unsigned likeness = 1 + 4 * (round->model_class == now->model_class) +
                            2 * (grad_mode_of(evidence, round) == grad_mode_of(evidence, now)) +
                            (round->is_start_up == now->is_start_up);
        /* Containers share their lines, whatever they hold. */
        if (round->model != now->model && round->model && now->model &&
            text_matches("Sequential",
                         catalog_string(evidence_catalog(evidence), now->model_class)))
            continue;
        if ((likeness > chosen_likeness ||
             (likeness == chosen_likeness && round->peak_bytes > chosen->peak_bytes)) &&
            has_line(evidence, round, line)) {
            chosen = round;
            chosen_likeness = likeness;
        }
    }
    return chosen;
}

static int by_line_and_index(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    return a->line != b->line ? COMPARE(a->line, b->line) : COMPARE(a->index, b->index);
}

static struct place *sorted_places(const struct evidence *evidence, need_list needs)
{
    struct place *places = keep_zeroed(needs.count, sizeof *places);
    for (uint32_t i = 0; i < needs.count; i++)
        places[i] = (struct place){evidence_role(evidence, needs.items[i].stack)->line, i};
    qsort(places, needs.count, sizeof *places, by_line_and_index);
    return places;
}

/* A workspace is made once, by the first pass, and is still there. It pairs with nothing. */
static void leave_out_what_stayed(const struct evidence *evidence, const struct round *round,
                                  need_list needs)
{
    const struct kept **by_stack =
        keep_zeroed(evidence->work->rounds.roles.count, sizeof(struct kept *));
    size_t stacks = evidence->work->rounds.roles.count;
    FOR_EACH (kept, evidence->work->kept)
        by_stack[kept->stack % stacks] = kept->rounds == 1 && kept->count <= MAX_WORKSPACES &&
                                                 !kept_is_last_result(kept, evidence->failure)
                                             ? kept
                                             : NULL;
    for (size_t i = 0; i < needs.count; i++) {
        const struct use *use = &round->uses[i];
        const struct kept *kept = by_stack[use->stack % stacks];
        if (kept && use->death == USE_IS_LIVE && use->step >= kept->first_step &&
            use->step <= kept->last_step && evidence_role(evidence, use->stack)->depth > 1)
            needs.items[i] = (struct need){.death = USE_IS_LIVE, .kind = NEED_FIXED};
    }
}

/* Returns whether the failed allocation has a twin: the line's last, if it has now run more often.
 */
static bool pair(const struct evidence *evidence, struct pairing *pairing)
{
    const struct place *now = sorted_places(evidence, pairing->now),
                       *then = sorted_places(evidence, pairing->then);
    pairing->twins = keep_zeroed(pairing->now.count, sizeof *pairing->twins);
    for (size_t i = 0, j = 0; i < pairing->now.count; i++) {
        while (j < pairing->then.count && then[j].line < now[i].line)
            j++;
        if (j < pairing->then.count && then[j].line == now[i].line)
            pairing->twins[now[i].index] = then[j++].index;
        else
            pairing->twins[now[i].index] =
                now[i].index + 1 == pairing->now.count && j && then[j - 1].line == now[i].line
                    ? then[j - 1].index
                    : UNPAIRED;
    }
    return pairing->twins[pairing->now.count - 1] != UNPAIRED;
}

struct ratio {
    double value;
    uint64_t weight;
};

static int by_value(const void *left, const void *right)
{
    return COMPARE(((const struct ratio *)left)->value, ((const struct ratio *)right)->value);
}

/* The median, since a mask grows faster, and of the latest few, since an earlier part of the model
 * may have had another input. PHASE_COUNT stands for the matrices. */
static double growth_of(const struct pairing *pairing, enum phase phase)
{
    LIST(struct ratio) ratios = {0};
    uint64_t weight = 0, below = 0;
    for (size_t i = pairing->now.count; i-- && weight < RECENT_COUNT * FULL_WEIGHT_BYTES;) {
        const struct need *need = &pairing->now.items[i];
        if (pairing->twins[i] == UNPAIRED || !need_follows_input(need) || !need->bytes ||
            (need->kind == NEED_MATRIX ? PHASE_COUNT : need->phase) != phase)
            continue;
        *LIST_ADD(ratios) = (struct ratio){
            (double)need->bytes / (double)larger(pairing->then.items[pairing->twins[i]].bytes, 1),
            smaller(need->bytes, FULL_WEIGHT_BYTES)};
        weight += ratios.items[ratios.count - 1].weight;
    }
    LIST_SORT(ratios, by_value);
    FOR_EACH (ratio, ratios)
        if (2 * (below += ratio->weight) >= weight)
            return ratio->value;
    return 0;
}

/* What was a matrix in this pass is one in that, though it was too small to tell then. */
static void carry_kinds_over(const struct evidence *evidence, struct pairing *pairing)
{
    uint64_t matrix_bytes = 0;
    for (size_t i = 0; i < pairing->now.count; i++) {
        struct need *now = &pairing->now.items[i];
        const struct need *then =
            pairing->twins[i] == UNPAIRED ? NULL : &pairing->then.items[pairing->twins[i]];
        if (then && now->kind <= NEED_MATRIX && then->kind == NEED_CACHE)
            now->kind = NEED_CACHE;
        if (then && now->kind == NEED_MATRIX && !matrix_bytes)
            matrix_bytes = then->bytes;
        if (then && now->phase == PHASE_GRADIENTS && now->kind != NEED_LOGITS)
            now->kind = then->kind;
    }
    FOR_EACH (then, pairing->then)
        if (matrix_bytes && evidence_role(evidence, then->stack)->innermost == FRAME_ATTENTION &&
            then->kind != NEED_CACHE && then->bytes + then->bytes / 8 >= matrix_bytes)
            then->kind = NEED_MATRIX;
}

/* What has grown with the square of all else is a matrix, whatever its module is called. */
static void find_unnamed_matrix(const struct evidence *evidence, struct pairing *pairing)
{
    struct need *failed = &pairing->now.items[pairing->now.count - 1];
    const struct stack_role *role = evidence_role(evidence, failed->stack);
    uint64_t then_bytes = pairing->then.items[pairing->twins[pairing->now.count - 1]].bytes;
    double growth = growth_of(pairing, failed->phase);
    if (failed->kind != NEED_PLAIN || role->depth < 2 || growth < 1.5 || then_bytes < MIB ||
        fabs((double)failed->bytes / (double)then_bytes / (growth * growth) - 1) > 0.2)
        return;
    failed->kind = NEED_MATRIX;
    FOR_EACH (then, pairing->then)
        if (then->kind == NEED_PLAIN && then->phase == failed->phase &&
            evidence_role(evidence, then->stack)->depth == role->depth &&
            then->bytes % then_bytes == 0 && then->bytes)
            then->kind = NEED_MATRIX;
}

static bool is_tower(enum phase phase)
{
    return phase == PHASE_VISION_ACTIVATIONS || phase == PHASE_AUDIO_ACTIVATIONS;
}

/* A larger image need not give the language model more tokens. */
static struct need scaled(const struct pairing *pairing, struct need need, enum phase failed_phase,
                          double growth)
{
    if (!need_follows_input(&need))
        return need;
    double own = pairing->growths[need.phase];
    bool is_apart = need.phase != failed_phase && (is_tower(failed_phase) || is_tower(need.phase));
    need.may_follow = (is_apart && !(own > 0 && is_tower(need.phase))) ||
                      (need.kind == NEED_OUTSIDE &&
                       pairing->now.items[pairing->now.count - 1].kind != NEED_OUTSIDE);
    if (need.may_follow)
        return need;
    growth = is_apart ? own : growth;
    if (need.kind == NEED_MATRIX)
        growth = pairing->matrix_growth > 0 && !is_apart ? pairing->matrix_growth : growth * growth;
    need.bytes = (uint64_t)fmin((double)need.bytes * growth, (double)RECORD_MAX_BYTES);
    return need;
}

/* A program may report a failure from another line of its allocator than a success. */
static uint32_t stack_of_success(const struct evidence *evidence, const struct need *failed)
{
    const struct catalog *catalog = evidence_catalog(evidence);
    unsigned depth = stacks_part(catalog, failed->stack, failed->stack).depth;
    if (process_has_package(evidence->failure->process, "torch"))
        return failed->stack;
    FOR_EACH (round, evidence->work->rounds.highest)
        for (const struct use *use = round->uses;
             use < round->uses + smaller(round->count, MAX_TRIED); use++)
            if (use->label.phase == failed->phase && depth > 2 &&
                stacks_part(catalog, use->stack, failed->stack).depth + 1 >= depth)
                return use->stack;
    return failed->stack;
}

struct earlier_pass earlier_pass_extend(const struct evidence *evidence, need_list *needs,
                                        bool is_recording)
{
    uint32_t failed = (uint32_t)needs->count - 1;
    if (evidence->failure->memory == VLMT_TORCH &&
        !choose(evidence, evidence_role(evidence, needs->items[failed].stack)->line))
        needs->items[failed].stack = stack_of_success(evidence, &needs->items[failed]);
    const struct need last = needs->items[failed];
    struct earlier_pass earlier = {choose(evidence, evidence_role(evidence, last.stack)->line), 1,
                                   false};
    if (!earlier.round)
        return earlier;
    struct pairing pairing = {
        *needs, needs_of_round(evidence, earlier.round, is_recording, &earlier.has_head),
        .twins = NULL};
    leave_out_what_stayed(evidence, earlier.round, pairing.then);
    if (!pair(evidence, &pairing))
        return (struct earlier_pass){NULL, 1, earlier.has_head};
    carry_kinds_over(evidence, &pairing);
    find_unnamed_matrix(evidence, &pairing);
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        pairing.growths[phase] = growth_of(&pairing, phase);
    pairing.matrix_growth = growth_of(&pairing, PHASE_COUNT);
    uint32_t twin = pairing.twins[failed];
    double own_growth = (double)last.bytes / (double)larger(pairing.then.items[twin].bytes, 1);
    double phase_growth = pairing.growths[last.phase];
    earlier.growth = last.kind == NEED_OUTSIDE && (own_growth <= MOST_GROWTH || phase_growth <= 0)
                         ? own_growth
                     : phase_growth > 0         ? phase_growth
                     : last.kind == NEED_MATRIX ? sqrt(own_growth)
                                                : own_growth;

    if (earlier.growth > MOST_GROWTH && evidence_has_tensors(evidence) &&
        evidence_role(evidence, last.stack)->site)
        return (struct earlier_pass){NULL, 1, earlier.has_head};

    /* If autograd was off then, that pass does not say when this one frees. */
    bool keeps_more = is_recording && grad_mode_of(evidence, earlier.round) == GRAD_OFF;
    uint64_t largest_freed_bytes = 0;
    FOR_EACH (then, pairing.then)
        keep_larger(&largest_freed_bytes, then->death == USE_IS_LIVE ? 0 : then->bytes);
    need_list all = {0};
    for (uint32_t i = 0; i < failed + pairing.then.count - twin; i++) {
        uint32_t from = i <= failed ? pairing.twins[i] : twin + i - failed;
        const struct need *then =
            i <= failed && from == UNPAIRED ? NULL : &pairing.then.items[from];
        struct need need =
            i <= failed ? needs->items[i] : scaled(&pairing, *then, last.phase, earlier.growth);
        bool is_open = i > failed || need.death == USE_IS_LIVE;
        if (is_open && keeps_more && need.is_saved)
            need.death = USE_IS_LIVE;
        else if (is_open && then && then->death != USE_IS_LIVE && then->death > twin)
            need.death = failed + then->death - twin;
        /* What stays for good was made but once, as a workspace is, or is the next pass's input. */
        if (i > failed && then->death == USE_IS_LIVE &&
            (need.kind == NEED_OUTSIDE || need.kind >= NEED_OPTIMIZER ||
             (need.kind == NEED_PLAIN && then->bytes > largest_freed_bytes && !is_recording)))
            need.bytes = 0;
        /* A cache that is appended to gives back each layer's old tensors as it goes. */
        if (i >= failed && need.kind == NEED_CACHE && then && then->replaces) {
            need.replaces = true;
            need.death = i + 2;
        }
        /* Start-up may ask for logits that a request does not. */
        need.is_possible |= i > failed && need.kind == NEED_LOGITS && last.kind != NEED_LOGITS &&
                            earlier.round->is_start_up && !evidence->work->rounds.now.is_start_up;
        *LIST_ADD(all) = need;
    }
    *needs = all;
    return earlier;
}
