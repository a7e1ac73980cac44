/* What the tracer keeps for each thread, and the boundary between the program's work and ours.
 *
 * Locks are taken in this order, and none is held across a hooked call or a call to the loader:
 *     start (session.c), devices (driver.c), pools (on_pools.c), safetensors_header, intern,
 * journal. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

/* Data that each tensor touches. The program runs in between, so every page more is a miss. */
#define HOT __attribute__((section("vlmtrace_hot")))

struct thread {
    uintptr_t outer_call; /* where on the stack the outermost hook's call is, or 0 */
    struct hooked_function *outer_function;
    uintptr_t readable_page;  /* the last that the unwinder checked */
    uintptr_t unwinder_top;   /* the frame that called it, while it runs */
    uint64_t freeing;         /* the address whose free is recorded and under way */
    uint64_t recent_us;       /* the time of its last call to journal_append */
    const void *python_state; /* python.c: if it lasts as long as the process */
    uintptr_t python_owner;   /* what that state names this thread by */
    uint64_t mask_tick;       /* fault_guard.h: when it last looked at its signal mask */
    uint32_t id;
    uint32_t layer;                         /* layer.c: stands for the last that was looked at */
    uint32_t pass_site, pass_modules, load; /* passes.h */
    uint16_t pass_path, first_tensors;      /* likewise */
    uint16_t python_owner_at;               /* where that state names this thread */
    uint16_t last_slot, next_slot;          /* stacks.c */
    uint8_t effects;                        /* what hooks inside the current one have recorded */
    uint8_t phase;                          /* 1 + the phase that the program set, or 0 */
    uint8_t layer_part;                     /* layer.c */
    uint8_t device;                         /* from cudaSetDevice, for when the driver cannot say */
    uint8_t gate_depth;                     /* fork_gate.c */
    uint8_t shard;                          /* sharded_counter.h */
    bool takes_sigbus, is_unblocking_sigbus, owes_sigbus; /* fault_guard.c */
    bool is_look_due, is_encoding;                        /* observe.h */
    bool is_inside; /* running the tracer's code: hooks pass straight through */
};

extern _Thread_local struct thread thread __attribute__((tls_model("initial-exec")));

/* The program's state that the tracer's own work must not disturb. */
struct visit {
    int error_number, cancel_state;
};

static inline void thread_step_in(struct visit *visit)
{
    visit->error_number = errno;
    thread.is_inside = true;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &visit->cancel_state);
}

static inline void thread_step_out(const struct visit *visit)
{
    thread.is_inside = false;
    pthread_setcancelstate(visit->cancel_state, NULL);
    errno = visit->error_number;
}
