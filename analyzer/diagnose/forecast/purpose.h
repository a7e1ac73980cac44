/* What the interrupted work was for. A fix must leave that alone. */
#pragma once

#include "analyzer/diagnose/evidence.h"

struct purpose {
    bool is_recording; /* autograd keeps tensors for a backward pass */
    bool is_training;  /* and one follows */
    bool has_loss;     /* it needs the logits of every position */
    bool generates;    /* later passes read its KV cache */
};

struct purpose purpose_of(const struct evidence *evidence);

/* Whether autograd may have kept what this stack made. */
bool purpose_may_save(const struct stack_role *role, enum phase phase);

/* Whether the model that was counted is a teacher, or is being validated. */
bool purpose_is_only_evaluated(const struct work *work);
