/* Divides one process's work on one GPU into rounds. A round is a pass of a model and what follows
 * it, such as a loss and a backward pass. Where no model is to be seen, it ends when all that it
 * took is freed, or when its code comes round again. */
#pragma once

#include "analyzer/measure/allocation.h"
#include "analyzer/measure/stack_roles.h"

enum {
    USE_IS_LIVE = UINT32_MAX,
    ROUND_MAX_ARGUMENTS = 32,
    ROUNDS_REMEMBERED = 4096,
    FAILED_ROUNDS_REMEMBERED = 16,
};

/* One allocation of a round. */
struct use {
    uint64_t bytes, step;
    uint32_t stack;
    uint32_t death; /* the index of the first use that came after its free, or USE_IS_LIVE */
    struct label label;
    bool replaces; /* its line's tensor from an earlier round was freed soon after it */
};

/* A tensor that a model was given. */
struct argument {
    uint32_t name, owner; /* strings; the owner is a class, or 0 for the pass's own input */
    bool requires_grad;
    unsigned rank;
    uint64_t sizes[5];
};

struct round {
    struct use *uses;
    uint32_t count, capacity;
    uint64_t site, kind;         /* rounds of one kind run the same parts of the same model */
    uint32_t model_class, model; /* the second tells one object from another, or is 0 */
    uint32_t calls[2];     /* the first uses of its last two calls of a model, if it has two */
    uint32_t replacements; /* how many of its uses replace */
    bool is_start_up, has_backward;
    bool is_spoilt; /* it failed, or some of its events are missing */
    uint64_t live_bytes, peak_bytes;
    uint64_t phase_bytes[PHASE_COUNT], peak_phase_bytes[PHASE_COUNT];
    struct argument arguments[ROUND_MAX_ARGUMENTS];
    size_t argument_count;
};

/* How high one phase of one model rose in the rounds that are over. */
struct earlier_peaks {
    uint64_t start_up_bytes, serving_bytes; /* the highest; 0 if there was none */
    uint64_t usual_bytes;                   /* the middle one of those that were the highest yet */
};

struct rounds {
    struct stack_roles roles;
    struct round now;
    LIST(struct round) highest; /* of each kind */
    bool has_seen_model, has_optimizer;
    bool has_twins;           /* two models of one class have run in turn, since the last load */
    bool follows_twins_graph; /* the other ran last, with autograd on */
    uint64_t count;
    uint64_t step_before; /* of the last allocation before the current round */

    /* Private. */
    LIST(struct peak_record) records;
    LIST(uint64_t) trained_sites;
    uint64_t starts[ROUNDS_REMEMBERED]; /* a ring of the latest ones' first steps */
    uint64_t failed[FAILED_ROUNDS_REMEMBERED], failed_count; /* a ring of passes' numbers */
    uint64_t *last_steps;                                    /* by stack */
    uint64_t last_free_step, last_site, unwound_site;
    uint32_t last_stack, same_stack_count;
    unsigned loop_depth; /* of the outermost loop that has been seen outside any model, or 0 */
    bool is_pass_announced, sees_passes;
    struct model_call {
        uint64_t site;
        uint32_t model_class, model, stack_before;
        enum grad_mode grad_mode;
    } call; /* the latest */
    uint32_t announced_model;
    struct argument announced[ROUND_MAX_ARGUMENTS];
    size_t announced_count;
};

void rounds_begin(struct rounds *rounds, struct stack_roles roles);

/* Takes an allocation that is neither weights nor set aside. A failed one is the round's last use.
 */
void rounds_see(struct rounds *rounds, const struct allocation *allocation);
/* `step` is 0 if the program freed nothing, but a block has turned out to be a segment. */
void rounds_see_free(struct rounds *rounds, const struct holding *holding, uint64_t step);

/* Takes a record of a pass or of an argument. */
void rounds_see_fact(struct rounds *rounds, const struct record *record);

/* Ends the current round. If `is_spoilt`, nothing is learnt from it. */
void rounds_cut(struct rounds *rounds, bool is_spoilt);

/* Takes what a stack holds out of the current round, but for the allocation at `step`. */
void rounds_leave_out(struct rounds *rounds, uint32_t stack, uint64_t step);

/* Takes all rounds so far for start-up, as when a KV cache is set aside after them. */
void rounds_were_start_up(struct rounds *rounds);

/* A model that is loaded now may take the place of any so far. */
void rounds_see_load(struct rounds *rounds);

/* Of the current round's model. */
struct earlier_peaks rounds_earlier_peaks(const struct rounds *rounds, enum phase phase);

/* Whether any pass has run to its end. */
bool rounds_have_passed(const struct rounds *rounds);

/* Whether a backward pass has followed a pass from this site, or with 0 from any. */
bool rounds_have_trained(const struct rounds *rounds, uint64_t site);

/* Ends the current round, whose last allocation failed. */
void rounds_cut_failed(struct rounds *rounds);

/* Whether the step lies in an earlier pass that failed. */
bool rounds_is_of_failed_pass(const struct rounds *rounds, uint64_t step);

/* The number of the round that a step lies in, from 1; or 0 if that is too long ago. */
size_t rounds_index_of(const struct rounds *rounds, uint64_t step);
