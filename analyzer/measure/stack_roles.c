/* A stack's callers have smaller ids, so each is worked out from its caller's. */
#include "analyzer/measure/stack_roles.h"

#include <string.h>

#include "analyzer/base/amounts.h"
#include "analyzer/base/arena.h"
#include "common/base/hash.h"
#include "common/base/text.h"

static bool begins_module(enum frame_role role)
{
    return role == FRAME_MODEL || role == FRAME_LAYER || role == FRAME_ATTENTION;
}

static bool makes_logits(enum frame_role role)
{
    return role == FRAME_LOGITS || role == FRAME_SORTING || role == FRAME_LOSS;
}

static void enter(struct stack_role *role, const struct frame *frame, uint32_t frame_id)
{
    enum frame_role own = verdict_value(frame->verdict, VERB_ROLE);
    if (own == FRAME_MODEL && !role->site && !role_is_within(role, FRAME_RECOMPUTATION) &&
        !role_is_within(role, FRAME_LAYER)) {
        role->site = hash_mix(role->line, frame->class_name) | 1;
        role->model_class = frame->class_name;
        role->line = 0;
    }
    if (!role->site && frame->verdict.said[VERB_PART] && frame->class_name)
        role->owner_class = frame->class_name;
    role->line = hash_mix(role->line, frame_id);
    role->is_python |= frame->kind == VLMT_FRAME_PYTHON;
    if (own == FRAME_PLAIN)
        return;
    role->within |= 1U << own;
    role->innermost = (uint8_t)own;
    /* A function that is named for its loss may run the whole model. */
    if (begins_module(own)) {
        role->is_logits = false;
        role->depth += role->depth < ROLE_MAX_DEPTH - 1;
    }
    role->is_logits |= makes_logits(own);
}

/* Fills `frames` from its end, and returns the index of the outermost. */
static size_t list_frames(const struct catalog *catalog, uint32_t stack,
                          uint32_t frames[VLMT_MAX_STACK_DEPTH])
{
    size_t first = VLMT_MAX_STACK_DEPTH;
    for (; stack && first; stack = catalog_stack(catalog, stack)->caller)
        if (catalog_frame(catalog, catalog_stack(catalog, stack)->frame)->kind < VLMT_FRAME_PHASE)
            frames[--first] = catalog_stack(catalog, stack)->frame;
    return first;
}

struct parting stacks_part(const struct catalog *catalog, uint32_t one, uint32_t other)
{
    uint32_t a[VLMT_MAX_STACK_DEPTH], b[VLMT_MAX_STACK_DEPTH];
    size_t i = list_frames(catalog, one, a), first = list_frames(catalog, other, b);
    struct parting parting = {.depth = (unsigned)(VLMT_MAX_STACK_DEPTH - first)};
    for (size_t j = first; i < VLMT_MAX_STACK_DEPTH && j < VLMT_MAX_STACK_DEPTH; i++, j++) {
        const struct frame *from = catalog_frame(catalog, a[i]), *to = catalog_frame(catalog, b[j]);
        parting.is_in_loader |= verdict_value(from->verdict, VERB_PHASE) == PHASE_WEIGHTS ||
                                verdict_value(from->verdict, VERB_STAGE) == STAGE_LOAD;
        if (a[i] != b[j]) {
            bool is_one = from->kind == VLMT_FRAME_PYTHON && from->function == to->function &&
                          from->file == to->file && from->line != to->line;
            return (struct parting){from, to, (unsigned)(j - first + 1), is_one,
                                    parting.is_in_loader};
        }
    }
    return parting;
}

bool frame_is_constructor(const struct catalog *catalog, uint32_t frame)
{
    return !strcmp(catalog_string(catalog, catalog_frame(catalog, frame)->function), "__init__");
}

uint32_t stack_line(const struct catalog *catalog, uint32_t stack)
{
    for (; stack; stack = catalog_stack(catalog, stack)->caller) {
        const struct frame *frame = catalog_frame(catalog, catalog_stack(catalog, stack)->frame);
        if (frame->kind != VLMT_FRAME_NATIVE &&
            !text_matches("*/torch/_*|*/torch/utils/*", catalog_string(catalog, frame->file)))
            break;
    }
    return catalog_stack(catalog, stack)->frame;
}

bool stack_is_set_aside(const struct catalog *catalog, uint32_t stack, struct label label)
{
    if (label.phase != PHASE_KV_CACHE || label.stage == STAGE_SERVE)
        return false;
    for (; stack && label.stage == STAGE_OTHER; stack = catalog_stack(catalog, stack)->caller)
        if (phase_is_activations(catalog_label(catalog, stack).phase))
            return false;
    return true;
}

bool stack_is_logits(const struct catalog *catalog, uint32_t stack)
{
    for (; stack; stack = catalog_stack(catalog, stack)->caller) {
        const struct frame *frame = catalog_frame(catalog, catalog_stack(catalog, stack)->frame);
        enum frame_role own = verdict_value(frame->verdict, VERB_ROLE);
        if (begins_module(own) || makes_logits(own))
            return makes_logits(own);
    }
    return false;
}

struct stack_roles stack_roles_of(const struct catalog *catalog)
{
    size_t count = larger(catalog->stack_count, 1);
    struct stack_role *roles = keep_zeroed(count, sizeof *roles);
    for (size_t id = 1; id < count; id++) {
        const struct stack *stack = catalog_stack(catalog, id);
        const struct frame *frame = catalog_frame(catalog, stack->frame);
        struct stack_role *role = &roles[id];
        *role = roles[stack->caller];
        if (frame->kind == VLMT_FRAME_AUTOGRAD)
            role->grad_mode = frame->line ? GRAD_ON : GRAD_OFF;
        else if (!stack
                      ->allocator_depth) /* a failure comes from another of the allocator's lines */
            enter(role, frame, stack->frame);
        role->is_set_aside = stack_is_set_aside(catalog, (uint32_t)id, stack->label);
    }
    return (struct stack_roles){catalog, roles, count};
}
