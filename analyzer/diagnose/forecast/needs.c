/* The rules say where in a model an allocation lies. Its size only chooses among what lies there.
 */
#include "analyzer/diagnose/forecast/needs.h"

#include <math.h>
#include <string.h>

#include "analyzer/measure/pass_input.h"
#include "analyzer/measure/stack_names.h"

enum {
    /* As multiples of a layer's input. Queries, keys and values together are three. */
    MATRIX_WIDTHS = 8,
    HEAD_WIDTHS = 4,
    HEAD_DISTANCE = 24, /* in allocations, from the last layer: a norm lies between */
    LAYER_NEEDS = 6,    /* a layer makes more allocations than this */
    MAX_SIZES = 256,
    LEAST_ROWS = 1024,
    LEAST_VOCABULARY = 8000,
    LEAST_LOGITS_BYTES = 4096, /* a classifier's are fewer */
};

struct sorter {
    const struct evidence *evidence;
    const struct round *round;
    uint32_t *last_seen;      /* by stack: an index, plus one */
    uint64_t recent_bytes[3]; /* of the latest allocations outside attention: a norm makes three */
    struct layer_end {
        uint64_t bytes;
        uint32_t index;
    } below[ROLE_MAX_DEPTH]; /* the latest allocation below each depth whose line had run before */
    uint64_t largest_bytes;  /* outside attention */
    uint64_t logits_bytes;
    size_list forward_sizes; /* each of them once */
    uint32_t last_gradient;
    bool has_head, may_have_vocabulary;
};

static uint64_t known_heads(const struct evidence *evidence)
{
    return evidence_phase(evidence) == PHASE_VISION_ACTIVATIONS ? evidence->model->vision_heads
                                                                : evidence->model->heads;
}

static uint64_t root_of(uint64_t square)
{
    return (uint64_t)lround(sqrt((double)square));
}

/* The size is heads x rows x rows elements, to within PyTorch's rounding. */
uint64_t needs_exact_rows(const struct evidence *evidence)
{
    static const uint64_t usual_heads[] = {16, 32, 28, 12, 8, 40, 64, 25, 24, 14, 4, 1};
    uint64_t bytes = evidence_failed_bytes(evidence), known = known_heads(evidence);
    for (size_t i = 0; i <= COUNT(usual_heads); i++) {
        uint64_t heads = i ? usual_heads[i - 1] : known;
        if (known && heads != 1 && known % heads) /* a rank has its share, and a mask has one */
            continue;
        for (uint64_t width = 4; width; width /= 2) {
            uint64_t cell_bytes = width * heads;
            uint64_t rows = cell_bytes ? root_of(bytes / cell_bytes) : 0;
            if (rows >= LEAST_ROWS && bytes >= rows * rows * cell_bytes &&
                bytes - rows * rows * cell_bytes < 512)
                return rows;
        }
    }
    return 0;
}

uint64_t needs_matrix_rows(const struct evidence *evidence)
{
    uint64_t rows = needs_exact_rows(evidence), heads = known_heads(evidence);
    return rows ? rows : root_of(evidence_failed_bytes(evidence) / 4 / (heads ? heads : 16));
}

/* In one buffer for a whole graph, nothing else grows to many times the encoder's weights. */
static bool is_mostly_matrix(const struct evidence *evidence, const struct use *use)
{
    uint64_t weights_bytes = evidence->gpu->usage.phase_bytes[PHASE_VISION_WEIGHTS];
    bool lacks_flash = launch_config_state(evidence->setup, ROLE_FLASH_ATTENTION) == SWITCH_OFF;
    return use->label.phase == PHASE_VISION_ACTIVATIONS && !evidence_has_tensors(evidence) &&
           weights_bytes && use->bytes > (lacks_flash ? 1 : 16) * weights_bytes;
}

static bool is_matrix(const struct sorter *sorter, const struct use *use,
                      const struct stack_role *role)
{
    const struct evidence *evidence = sorter->evidence;
    uint64_t input_bytes =
        larger(sorter->recent_bytes[0], larger(sorter->recent_bytes[1], sorter->recent_bytes[2]));
    /* Attention across two sequences projects the longer one, whose MLP is a few times as wide. */
    uint64_t longest_bytes = larger(input_bytes, sorter->largest_bytes / 4);
    bool has_failed = use->step == evidence->failure->step;
    if (role->innermost != FRAME_ATTENTION)
        return has_failed && is_mostly_matrix(evidence, use);
    return (longest_bytes && use->bytes >= MATRIX_WIDTHS * longest_bytes) ||
           (has_failed && use->bytes > MATRIX_WIDTHS / 2 * input_bytes &&
            needs_exact_rows(evidence));
}

static bool is_near(uint64_t bytes, uint64_t other_bytes)
{
    return larger(bytes, other_bytes) - smaller(bytes, other_bytes) <= other_bytes / 32;
}

static bool is_multiple(uint64_t bytes, uint64_t unit_bytes)
{
    for (uint64_t whole = unit_bytes / 2; whole && whole <= 4 * unit_bytes; whole *= 2)
        if (is_near(bytes, whole))
            return true;
    return false;
}

/* To within what PyTorch leaves of a block. */
static bool has_size(const struct argument *given, uint64_t bytes)
{
    double elements = 1;
    for (unsigned i = 0; i < given->rank; i++)
        elements *= (double)given->sizes[i];
    for (unsigned width = 2; width <= 4; width *= 2) {
        double spare_bytes = (double)bytes - width * elements;
        if (spare_bytes >= 0 && spare_bytes <= (double)smaller(MIB, bytes / 32))
            return true;
    }
    return false;
}

/* A module in the failure's stack may have been given this tensor, or the last layer's output. */
static bool has_few_columns(const struct round *round, uint64_t bytes, uint64_t layer_bytes)
{
    for (size_t i = 0; i < round->argument_count; i++) {
        const struct argument *given = &round->arguments[i];
        if (!given->owner || given->rank < 3)
            continue;
        double columns = (double)given->sizes[given->rank - 1];
        if (has_size(given, bytes))
            return columns < LEAST_VOCABULARY;
        if (has_size(given, layer_bytes))
            return columns * (double)bytes < LEAST_VOCABULARY * (double)layer_bytes;
    }
    return false;
}

/* The loss of a model that has shown no sign of text, as a regression's, is over no vocabulary. */
static bool is_named_logits(const struct sorter *sorter, const struct stack_role *role)
{
    return role->is_logits && (!role_is_within(role, FRAME_LOSS) || sorter->logits_bytes ||
                               sorter->may_have_vocabulary);
}

static bool may_be_head(const struct sorter *sorter, const struct use *use,
                        const struct stack_role *role)
{
    const struct replay_process *process = sorter->evidence->failure->process;
    if (role->innermost == FRAME_PROJECTION)
        return stack_mentions(process, use->stack, "*Linear", 1);
    return role->innermost == FRAME_MODEL && role->depth == 1 &&
           use->bytes >= HEAD_WIDTHS * sorter->below[role->depth].bytes &&
           stack_mentions(process, sorter->round->uses[0].stack, "Embedding", 2);
}

/* A head is a plain Linear after the last layer, or a product with the embeddings that the model
 * began with. What is made of its output has its size, at some width. */
static bool is_logits(struct sorter *sorter, const struct use *use, const struct stack_role *role)
{
    enum phase phase = use->label.phase;
    if (phase == PHASE_VISION_ACTIVATIONS || phase == PHASE_AUDIO_ACTIVATIONS ||
        ((role_is_within(role, FRAME_LAYER) || role_is_within(role, FRAME_ATTENTION)) &&
         !role->is_logits))
        return false;
    const struct layer_end *layer = &sorter->below[role->depth];
    bool is_head = layer->bytes && use - sorter->round->uses - layer->index <= HEAD_DISTANCE &&
                   !sorter->last_seen[use->stack % sorter->evidence->work->rounds.roles.count] &&
                   may_be_head(sorter, use, role);
    bool is_named = is_named_logits(sorter, role);
    sorter->has_head |= (is_head && use->bytes >= LEAST_LOGITS_BYTES) || is_named;
    if (is_named || (is_head && use->bytes >= HEAD_WIDTHS * layer->bytes &&
                     !has_few_columns(sorter->round, use->bytes, layer->bytes))) {
        if (use->bytes > 4 * sorter->logits_bytes)
            sorter->logits_bytes = use->bytes;
        return true;
    }
    return is_multiple(use->bytes, sorter->logits_bytes);
}

static bool is_forward_size(const struct sorter *sorter, uint64_t bytes)
{
    FOR_EACH (size, sorter->forward_sizes)
        if (is_near(bytes, *size))
            return true;
    return sorter->forward_sizes.count == MAX_SIZES;
}

/* A weight's gradient has the weight's size, and outlasts the backward pass. One that is added to
 * an earlier one does not, and then must have the size of no activation. */
static bool is_gradient(const struct sorter *sorter, const struct use *use)
{
    const struct evidence *evidence = sorter->evidence;
    return use->label.phase == PHASE_GRADIENTS &&
           (use->death > sorter->last_gradient + 1 ||
            (sorter->forward_sizes.count && !is_forward_size(sorter, use->bytes))) &&
           model_loads_have_size(&evidence->work->loads, use->bytes,
                                 use->step == evidence->failure->step);
}

/* Scratch memory that a layer asks for in a profile run is sized for that batch, as the experts'
 * is. */
static enum phase phase_of(const struct evidence *evidence, const struct use *use)
{
    bool is_for_batch = use->step == evidence->failure->step &&
                        use->label.phase == PHASE_WORKSPACE && use->label.stage == STAGE_PROFILE &&
                        role_is_within(evidence_role(evidence, use->stack), FRAME_LAYER);
    return is_for_batch ? PHASE_LLM_ACTIVATIONS : use->label.phase;
}

static enum need_kind kind_of(struct sorter *sorter, const struct use *use)
{
    const struct stack_role *role = evidence_role(sorter->evidence, use->stack);
    enum phase phase = phase_of(sorter->evidence, use);
    if (phase == PHASE_OPTIMIZER_STATE)
        return NEED_OPTIMIZER;
    if (role->is_cast)
        return NEED_CAST;
    if (phase == PHASE_KV_CACHE)
        return NEED_CACHE;
    if (!phase_is_activations(phase) && phase != PHASE_UNKNOWN && phase != PHASE_GRADIENTS &&
        !(phase == PHASE_CUDA_GRAPHS && role_is_in_model(role)))
        return NEED_FIXED;
    if (!role->is_logits && is_gradient(sorter, use))
        return NEED_GRADIENT;
    if (is_logits(sorter, use, role))
        return NEED_LOGITS;

    if (is_matrix(sorter, use, role))
        return NEED_MATRIX;
    bool is_vague = phase == PHASE_UNKNOWN || (phase == PHASE_ACTIVATIONS && sorter->round->site);
    return is_vague && !role_is_in_model(role) ? NEED_OUTSIDE : NEED_PLAIN;
}

static void remember(struct sorter *sorter, const struct use *use)
{
    const struct stack_role *role = evidence_role(sorter->evidence, use->stack);
    uint32_t index = (uint32_t)(use - sorter->round->uses);
    uint32_t *seen = &sorter->last_seen[use->stack % sorter->evidence->work->rounds.roles.count];
    for (unsigned depth = 0; depth < role->depth; depth++) {
        if (*seen && index > *seen + 2)
            sorter->below[depth] = (struct layer_end){use->bytes, index};
        else if (!*seen && role_is_within(role, FRAME_ATTENTION)) /* a first layer has begun */
            sorter->below[depth] = (struct layer_end){0};
    }
    *seen = index + 1;
    if (use->label.phase != PHASE_GRADIENTS && use->label.phase != PHASE_OPTIMIZER_STATE &&
        !is_forward_size(sorter, use->bytes))
        *LIST_ADD(sorter->forward_sizes) = use->bytes;
    if (!role_is_within(role, FRAME_ATTENTION)) {
        memmove(sorter->recent_bytes + 1, sorter->recent_bytes, 2 * sizeof *sorter->recent_bytes);
        sorter->recent_bytes[0] = use->bytes;
        keep_larger(&sorter->largest_bytes, use->bytes);
    }
}

/* Keys and values come in pairs. A matrix that is kept, as for output_attentions, comes alone. */
static bool is_one_of_a_pair(need_list needs, uint32_t index)
{
    const struct need *need = &needs.items[index];
    for (uint32_t i = index - !!index; i <= index + 1 && i < needs.count; i++)
        if (i != index && needs.items[i].death > index + LAYER_NEEDS &&
            is_near(needs.items[i].bytes, need->bytes))
            return true;
    return false;
}

/* With no autograd, what attention leaves behind in one layer after another is a KV cache. So are
 * the pairs that any layer replaces from pass to pass. */
static void find_unnamed_cache(const struct evidence *evidence, need_list needs)
{
    const struct stack_roles roles = evidence->work->rounds.roles;
    struct seen {
        uint32_t index, death;
        bool is_cache;
    } *by_stack = keep_zeroed(roles.count, sizeof *by_stack);
    for (uint32_t i = 0; i < needs.count; i++) {
        const struct need *need = &needs.items[i];
        struct seen *seen = &by_stack[need->stack % roles.count];
        const struct stack_role *role = stack_role(roles, need->stack);
        bool is_in_attention = role_is_within(role, FRAME_ATTENTION);
        if (need->kind > NEED_MATRIX || need->phase == PHASE_VISION_ACTIVATIONS ||
            !(is_in_attention || (role->depth > 1 && role->has_replaced)) ||
            ((need->kind == NEED_MATRIX || !is_in_attention) && !is_one_of_a_pair(needs, i)))
            continue;
        seen->is_cache |= seen->death > i + 1 && i - seen->index > LAYER_NEEDS &&
                          is_multiple(need->bytes, needs.items[seen->index].bytes);
        seen->index = i;
        seen->death = need->death;
    }
    FOR_EACH (need, needs)
        if (need->kind <= NEED_MATRIX && by_stack[need->stack % roles.count].is_cache)
            need->kind = NEED_CACHE;
}

need_list needs_of_round(const struct evidence *evidence, const struct round *round,
                         bool is_recording, bool *has_head)
{
    struct sorter sorter = {
        evidence, round,
        .last_seen = keep_zeroed(evidence->work->rounds.roles.count, sizeof *sorter.last_seen)};
    sorter.may_have_vocabulary =
        !round->site || round->peak_phase_bytes[PHASE_LLM_ACTIVATIONS] ||
        pass_input_of(round, evidence_catalog(evidence), PHASE_LLM_ACTIVATIONS).kind ==
            INPUT_TEXT ||
        stack_mentions(evidence->failure->process, round->uses[0].stack, "Embedding", 2);
    for (uint32_t i = 0; i < round->count; i++)
        if (round->uses[i].label.phase == PHASE_GRADIENTS)
            sorter.last_gradient = i;
    need_list needs = {0};
    for (const struct use *use = round->uses; use && use < round->uses + round->count; use++) {
        enum need_kind kind = kind_of(&sorter, use);
        remember(&sorter, use);
        struct stack_role role = *evidence_role(evidence, use->stack);
        if (round != &evidence->work->rounds.now) /* it stands in for the present one */
            role.grad_mode = evidence_role(evidence, evidence->failure->stack)->grad_mode;
        *LIST_ADD(needs) =
            (struct need){use->bytes,
                          use->death,
                          use->stack,
                          phase_of(evidence, use),
                          kind,
                          .replaces = use->replaces && role.has_replaced,
                          .is_saved = is_recording && purpose_may_save(&role, use->label.phase) &&
                                      !role_is_within(&role, FRAME_RECOMPUTATION)};
    }
    if (!is_recording)
        find_unnamed_cache(evidence, needs);
    *has_head = sorter.has_head;
    return needs;
}
