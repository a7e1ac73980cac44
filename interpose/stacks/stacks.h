/* Gives the calling thread's stack an id, so that an event need not carry its frames.
 *
 * Safe from any thread, and under PyTorch's allocator lock: a stack seen before costs no allocation
 * and no system call. Returns 0 if there is no stack to be had, or no room for a new one. */
#pragma once

#include "interpose/stacks/python/python.h"

/* Python frames, and the native frames between the innermost of them and the hook. */
uint32_t stacks_of_call(void);

/* Whether PyTorch's grad mode is on. */
enum autograd {
    AUTOGRAD_UNKNOWN,
    AUTOGRAD_OFF,
    AUTOGRAD_ON
};

/* Python frames alone if there are any, since the rest is the same for every tensor. If the stack
 * loads weights, the model's files are recorded first. */
uint32_t stacks_of_tensor(enum autograd autograd);

/* The same, as if the program had set this phase, unless it has set one. */
uint32_t stacks_of_tensor_in(enum phase phase, enum autograd autograd);

/* The same if that takes only a look-up, and otherwise an id of 0. Needs no stepping in. */
struct known_stack {
    uint32_t id;
    uint32_t site; /* of the pass that it is in, or 0 */
    uint16_t path;
};
struct known_stack stacks_of_known_tensor(enum autograd autograd, uint64_t bytes);

struct stack_entry stacks_entry(uint32_t stack);

/* Whether a tensor is the largest yet of an encoder that is called in this way, as happens in each
 * input that is larger than all before it. Such a tensor is never a known one, and nor is one
 * from outside an encoder while thread.is_encoding. Trial runs at start-up do not count. */
bool stacks_see_encoding(uint32_t stack, uint64_t bytes);

/* After a failure, the largest may be of an input that did not get through. */
void stacks_forget_encodings(void);
