/* The few flags and counters that every layer may read. Safe from any thread. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "interpose/base/sharded_counter.h"

enum tracing {
    TRACING_IDLE, /* until the first use of a GPU */
    TRACING_ON,
    TRACING_OFF, /* for good: the hooks are plain calls */
};

extern _Atomic enum tracing state_tracing;

static inline bool state_is_tracing(void)
{
    return atomic_load_explicit(&state_tracing, memory_order_acquire) == TRACING_ON;
}

/* Whether PyTorch has been seen in the process. It tries a failed allocation again. */
extern _Atomic bool state_has_torch;

/* Looks for it, if not NULL. Call from a hook, with none of our locks held. */
extern void (*_Atomic state_look_for_torch)(void);

/* Of outermost hooked calls. */
extern struct sharded_counter state_calls_begun, state_calls_ended;

/* Returns 0 while a hooked call is under way, and otherwise a number that each call changes. */
uint64_t state_call_activity(void);
