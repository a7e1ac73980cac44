/* Finds the 16-bit copies of weights that autocast keeps for as long as it is on. PyTorch makes
 * them with autograd on, even under no_grad, so they would be taken for a graph. */
#pragma once

#include "analyzer/measure/stack_roles.h"

enum {
    CASTS_IN_A_ROW = 2 /* a weight and its bias */
};

struct casts {
    uint32_t stacks[CASTS_IN_A_ROW]; /* of the first allocations since one with autograd off */
    uint64_t count;                  /* of those */
    uint64_t site;                   /* of the one with autograd off */
    bool are_seen;
};

/* Takes each allocation's stack in turn. It sets `is_cast` in the roles, and their true grad mode.
 */
void casts_see(struct casts *casts, struct stack_roles roles, uint32_t stack);
