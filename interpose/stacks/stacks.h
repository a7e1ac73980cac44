/* Gives the calling thread's stack an id, so that an event need not carry its frames.
 *
 * Safe from any thread, and under PyTorch's allocator lock: a stack seen before costs no allocation
 * and no system call. Returns 0 if there is no stack to be had, or no room for a new one. */
#pragma once

#include <stdint.h>

/* Python frames, and the native frames between the innermost of them and the hook. */
uint32_t stacks_of_call(void);

/* Python frames alone if there are any, since the rest is the same for every tensor. If the
 * stack loads weights of no named tower, the checkpoint is recorded first. */
uint32_t stacks_of_tensor(void);

/* The same if that takes only a look-up, and otherwise 0. Needs no stepping in. */
uint32_t stacks_of_known_tensor(void);
