/* What the rules make of each stack as a whole: the model that it is in, and where in that. */
#pragma once

#include "common/labels/catalog.h"

enum {
    ROLE_MAX_DEPTH = 16
};

struct stack_role {
    uint64_t line; /* the same for one line of one model, whoever called the model */
    uint64_t site; /* stands for the outermost model and its callers; 0 outside any */
    uint32_t
        owner_class; /* a string: of the nearest caller of that model that a rule gives a part */
    uint32_t model_class; /* a string: that model's class */
    uint32_t within;      /* a bit for each role among its frames */
    uint8_t depth;        /* of modules, leaving out one that has none inside it */
    uint8_t innermost;    /* the role of the innermost frame that has one */
    enum grad_mode {
        GRAD_UNKNOWN,
        GRAD_OFF,
        GRAD_ON
    } grad_mode : 8;
    bool is_python;
    bool is_logits;    /* in an output head, a sampler or a loss */
    bool is_cast;      /* it makes autocast's copy of a weight; see casts.h */
    bool has_replaced; /* its tensors have taken the place of an earlier pass's, in turn */
    bool is_set_aside; /* a KV cache that is made in advance, and not by a pass */
};

struct stack_roles {
    const struct catalog *catalog; /* only while the replay lasts */
    struct stack_role *by_id;
    size_t count;
};
struct stack_roles stack_roles_of(const struct catalog *catalog);

/* Where two stacks go separate ways. */
struct parting {
    const struct frame *from, *to; /* NULL if one stack lies within the other */
    unsigned depth;                /* of those frames, or else of the second stack */
    bool is_in_one_function;       /* of Python, on two lines */
    bool is_in_loader;             /* that function or a caller loads weights */
};
struct parting stacks_part(const struct catalog *catalog, uint32_t one, uint32_t other);

bool frame_is_constructor(const struct catalog *catalog, uint32_t frame);

/* The innermost frame of Python, outside PyTorch's dispatcher. */
uint32_t stack_line(const struct catalog *catalog, uint32_t stack);

bool stack_is_set_aside(const struct catalog *catalog, uint32_t stack, struct label label);

static inline const struct stack_role *stack_role(struct stack_roles roles, uint64_t stack)
{
    return &roles.by_id[stack < roles.count ? stack : 0];
}

static inline bool role_is_within(const struct stack_role *role, enum frame_role frame)
{
    return role->within >> frame & 1;
}

static inline bool role_is_in_model(const struct stack_role *role)
{
    return role->site || role_is_within(role, FRAME_LAYER);
}

/* The same as a role's `is_logits`, for one stack. */
bool stack_is_logits(const struct catalog *catalog, uint32_t stack);
