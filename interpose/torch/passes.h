/* Records where a model's pass or its load begins, which model that is, and what it was given. */
#pragma once

#include "interpose/base/thread.h"
#include "interpose/stacks/stacks.h"

/* For each tensor. Returns false if it may begin a pass, and must go by passes_see. */
static inline bool passes_go_on(struct known_stack stack)
{
    if (stack.site && (stack.site != thread.pass_site ||
                       (stack.id == thread.pass_stack && stack.id != thread.last_stack)))
        return false;
    thread.pass_site = stack.site;
    thread.last_stack = stack.id;
    return true;
}

/* Inside the tracer, before the record of a tensor or of a failure with that stack. */
void passes_see(uint32_t stack);

/* Then, for a failure: what each model in the stack was given, and whether the program trains. */
void passes_describe_failure(bool may_train);
