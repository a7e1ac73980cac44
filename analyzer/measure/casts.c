/* A cast shows as autograd going on and off again within one line of a model. */
#include "analyzer/measure/casts.h"

static void mark(struct stack_roles roles, uint32_t stack, bool is_cast)
{
    roles.by_id[stack].is_cast = is_cast;
    roles.by_id[stack].grad_mode = is_cast ? GRAD_OFF : GRAD_ON;
}

static void mark_run(const struct casts *casts, struct stack_roles roles, bool is_cast)
{
    for (size_t i = 0; i < casts->count; i++)
        mark(roles, casts->stacks[i], is_cast);
}

void casts_see(struct casts *casts, struct stack_roles roles, uint32_t stack)
{
    const struct stack_role *role = stack_role(roles, stack);
    bool is_same_pass = role->site && role->site == casts->site;
    if (role->grad_mode != GRAD_ON && !role->is_cast) {
        if (is_same_pass && casts->count &&
            stack_role(roles, casts->stacks[casts->count - 1])->line == role->line) {
            casts->are_seen = true;
            mark_run(casts, roles, true);
        }
        casts->site = role->site;
        casts->count = 0;
    } else if (is_same_pass && casts->count < CASTS_IN_A_ROW) {
        casts->stacks[casts->count++] = stack;
        mark(roles, stack, casts->are_seen);
    } else {
        if (is_same_pass)
            mark_run(casts, roles, false);
        mark(roles, stack, false);
        casts->site = 0;
    }
}
