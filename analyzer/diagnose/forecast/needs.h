/* The allocations of a round, each with what it is for, in a form that can be edited and replayed.
 */
#pragma once

#include "analyzer/diagnose/forecast/purpose.h"

enum need_kind {
    NEED_PLAIN,
    NEED_MATRIX, /* of attention: it grows with the square of the input */
    NEED_LOGITS,
    NEED_CACHE,    /* keys and values that the pass keeps from each layer */
    NEED_OUTSIDE,  /* of any model */
    NEED_GRADIENT, /* of a weight. From here on, the size does not follow the input */
    NEED_OPTIMIZER,
    NEED_CAST, /* autocast's copy of a weight */
    NEED_FIXED,
    NEED_KIND_COUNT
};

struct need {
    uint64_t bytes;
    uint32_t death; /* the index of the first need that came after its free, or USE_IS_LIVE */
    uint32_t stack;
    enum phase phase : 8;
    enum need_kind kind : 8;
    bool is_saved;    /* by autograd, or it might have been */
    bool replaces;    /* as in its `struct use` */
    bool is_bulk;     /* it stands for all that later layers would save */
    bool is_possible; /* it counts only in a cautious answer */
    bool may_follow;  /* it is as in an earlier pass, but may have grown with this input too */
};
typedef LIST(struct need) need_list;

/* `*has_head` becomes whether the round ends in an output head, however few its positions. */
need_list needs_of_round(const struct evidence *evidence, const struct round *round,
                         bool is_recording, bool *has_head);

/* The rows of the attention matrix that the failed allocation is, if its size shows them; or 0. */
uint64_t needs_exact_rows(const struct evidence *evidence);

/* Likewise, but an estimate where it does not. */
uint64_t needs_matrix_rows(const struct evidence *evidence);

static inline bool need_follows_input(const struct need *need)
{
    return need->kind < NEED_GRADIENT;
}
