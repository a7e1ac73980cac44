/* Takes what the tracer saw of autograd. Where it saw nothing, a graph shows by what stays live. */
#include "analyzer/diagnose/forecast/purpose.h"

#include <stdlib.h>

#include "analyzer/measure/pass_input.h"

enum {
    /* A KV cache or the layers' outputs come from a line or two. A graph holds from nearly all. */
    GRAPH_LINES = 4,
    DEEP_LINES = 2,
    DEEP_COUNT = 4,
};

struct live_line {
    uint64_t line, count;
    bool may_be_deep; /* it is of this pass, and lies in a layer but outside its attention */
};

bool purpose_may_save(const struct stack_role *role, enum phase phase)
{
    return (role->grad_mode == GRAD_ON ||
            (role->grad_mode == GRAD_UNKNOWN && role_is_in_model(role))) &&
           (phase_is_activations(phase) || phase == PHASE_UNKNOWN);
}

static int by_line(const void *left, const void *right)
{
    return COMPARE(((const struct live_line *)left)->line, ((const struct live_line *)right)->line);
}

static bool shows_a_graph(const struct evidence *evidence)
{
    const struct round *round = &evidence->work->rounds.now;
    LIST(struct live_line) lines = {0};
    for (const struct use *use = round->uses; use && use < round->uses + round->count; use++) {
        const struct stack_role *role = evidence_role(evidence, use->stack);
        if (use->death == USE_IS_LIVE && purpose_may_save(role, use->label.phase))
            *LIST_ADD(lines) = (struct live_line){role->line, 1,
                                                  role_is_within(role, FRAME_LAYER) &&
                                                      !role_is_within(role, FRAME_ATTENTION)};
    }
    FOR_EACH (kept, evidence->work->kept) {
        const struct stack_role *role = evidence_role(evidence, kept->stack);
        if (!kept->is_set_up && purpose_may_save(role, kept->label.phase))
            *LIST_ADD(lines) = (struct live_line){role->line, kept->count, false};
    }
    LIST_SORT(lines, by_line);
    unsigned repeated = 0, deep = 0;
    for (size_t first = 0, end = 0; first < lines.count; first = end) {
        uint64_t count = 0, deep_count = 0;
        for (; end < lines.count && lines.items[end].line == lines.items[first].line; end++) {
            count += lines.items[end].count;
            deep_count += lines.items[end].may_be_deep;
        }
        repeated += count >= 2;
        deep += deep_count >= DEEP_COUNT;
    }
    bool is_mode_known =
        evidence_role(evidence, evidence->failure->stack)->grad_mode != GRAD_UNKNOWN;
    return repeated >= (is_mode_known ? GRAPH_LINES : GRAPH_LINES + 1U) || deep >= DEEP_LINES;
}

static bool is_recording(const struct evidence *evidence, const struct stack_role *role)
{
    const struct round *round = &evidence->work->rounds.now;
    bool has_inner_arguments = false;
    if (engine_has_trait(evidence->engine, TRAIT_NEVER_TRAINS))
        return false;
    for (size_t i = 0; i < round->argument_count && role->grad_mode == GRAD_ON; i++) {
        if (round->arguments[i].requires_grad)
            return true;
        has_inner_arguments |= round->arguments[i].owner != 0;
    }
    /* With every parameter frozen, autograd is on and keeps nothing. */
    const struct module_count *module = &evidence->work->module;
    bool is_frozen = has_inner_arguments && role->depth >= 2 &&
                     (module->elements ? !module->trained_bytes : !evidence->work->kept.count);
    return round->has_backward || (!is_frozen && shows_a_graph(evidence));
}

/* A pretrained model starts in eval mode, and may be trained in it. An optimiser that has
 * one model's parameters does not train its twin too. */
bool purpose_is_only_evaluated(const struct work *work)
{
    const struct module_count *module = &work->module;
    return module->flags & VLMT_IS_IN_EVAL &&
           !(module->flags & VLMT_IS_PRETRAINED && work->optimized_bytes &&
             module->trained_bytes == work->optimized_bytes && !work->rounds.follows_twins_graph);
}

/* Before the first backward pass, only a loss, an optimiser or a name can say that one will come.
 */
static bool is_training(const struct evidence *evidence, const struct stack_role *role,
                        bool has_loss)
{
    const struct rounds *rounds = &evidence->work->rounds;
    enum phase phase = evidence_phase(evidence);
    if (rounds->now.has_backward || phase == PHASE_OPTIMIZER_STATE)
        return true;
    if (role->grad_mode == GRAD_OFF || role_is_within(role, FRAME_VALIDATION))
        return false;
    if (rounds_have_trained(rounds, 0))
        return rounds_have_trained(rounds, rounds->now.site);
    if (has_loss || purpose_is_only_evaluated(evidence->work))
        return has_loss;
    if (rounds->now.site &&
        evidence_role(evidence, rounds->now.uses[0].stack)->grad_mode == GRAD_OFF && !role->site)
        return false;
    return evidence->work->optimizer || role_is_within(role, FRAME_TRAINING);
}

/* A step that records may turn autograd off for a line or two, as for a target. */
static struct stack_role role_of_step(const struct evidence *evidence)
{
    const struct round *round = &evidence->work->rounds.now;
    struct stack_role role = *evidence_role(evidence, evidence->failure->stack);
    if (round->site && !role.site && role.grad_mode == GRAD_OFF)
        role.grad_mode = evidence_role(evidence, round->uses[0].stack)->grad_mode;
    return role;
}

struct purpose purpose_of(const struct evidence *evidence)
{
    const struct round *round = &evidence->work->rounds.now;
    const struct stack_role step_role = role_of_step(evidence), *role = &step_role;
    bool has_loss = role_is_within(role, FRAME_LOSS) ||
                    pass_input_has(round, evidence_catalog(evidence), "labels|targets|target");
    struct purpose purpose = {.is_training = is_training(evidence, role, has_loss),
                              .generates = role_is_within(role, FRAME_GENERATION)};
    purpose.is_training &= !engine_has_trait(evidence->engine, TRAIT_NEVER_TRAINS);
    purpose.is_recording =
        is_recording(evidence, role) || (purpose.is_training && role->grad_mode == GRAD_ON);
    purpose.is_training &=
        purpose.is_recording || evidence_phase(evidence) == PHASE_OPTIMIZER_STATE;
    /* A reference model's pass has autograd off, and is for a loss all the same. */
    purpose.has_loss = has_loss || purpose.is_training || evidence->work->optimizer ||
                       rounds_have_trained(&evidence->work->rounds, 0);
    return purpose;
}
