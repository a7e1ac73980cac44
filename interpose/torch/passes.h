/* Records where a model's pass or its load begins, which model that is, and what it was given. */
#pragma once

#include "interpose/base/thread.h"
#include "interpose/stacks/stacks.h"

enum {
    /* After so many in a row from a pass's first stack and modules, the modules are not looked at.
     */
    PASSES_FIRST_TENSORS = 8
};

/* For each tensor. Returns false if it may begin a pass, and must go by passes_see. */
static inline bool passes_go_on(struct known_stack stack)
{
    bool is_first_path = stack.site && stack.path == thread.pass_path;
    if (stack.site && (stack.site != thread.pass_site ||
                       (is_first_path && thread.first_tensors < PASSES_FIRST_TENSORS)))
        return false;
    thread.pass_site = stack.site;
    thread.first_tensors = is_first_path ? thread.first_tensors : 0;
    return true;
}

/* Inside the tracer, before the record of a tensor or of a failure with that stack. */
void passes_see(uint32_t stack, enum autograd autograd);

/* Then, for a failure: what each model in the stack was given, the size of the outermost, and
 * whether the program trains. */
void passes_describe_failure(uint32_t stack, enum autograd autograd);
