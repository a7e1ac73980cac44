/* Lets the tracer write to a mapped file that anybody may truncate. Such a write raises SIGBUS; the
 * guard then puts plain memory in the mapping's place, and the write goes on.
 *
 * Every other SIGBUS goes where the program wants it, and the program sees only its own handler.
 * Where the guard cannot be sure of the signal it stands down, and nothing may touch the mapping.
 * Safe from any thread, and in a signal handler. */
#pragma once

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "interpose/base/thread.h"

/* Once in a process. `wake` is posted at a fault in these bytes. */
void fault_guard_set_up(void *start, size_t size, sem_t *wake);

/* Now and then: notices a handler that was installed without libc's help. */
void fault_guard_check(void);

/* Whether the mapping has been replaced since the last call with `should_clear`. */
bool fault_guard_has_caught(bool should_clear);

/* Goes around each write. A fault on a thread that blocks the signal is fatal, whatever the
 * handler, so such a thread takes it for the time of the write. */
enum cover {
    COVER_NONE, /* do not write */
    COVER_AS_IS,
    COVER_BY_UNBLOCKING,
};
enum cover fault_guard_enter(void);
void fault_guard_leave(enum cover cover);

/* Whether this thread is known to need neither. */
extern _Atomic bool fault_guard_is_armed;
static inline bool fault_guard_covers_thread(void)
{
    return thread.takes_sigbus && atomic_load_explicit(&fault_guard_is_armed, memory_order_relaxed);
}

/* Call when the thread's signal mask may have changed. */
static inline void fault_guard_doubt_mask(void)
{
    thread.takes_sigbus = false;
}

/* Call with os_tick() before a write. A signal handler, a longjmp or a bare system call changes the
 * mask unseen, so what is known of it lasts one tick. Leaves errno alone. */
void fault_guard_look_at_mask(void);
static inline void fault_guard_see_tick(uint64_t tick)
{
    if (__builtin_expect(tick != thread.mask_tick, false)) {
        thread.mask_tick = tick;
        fault_guard_look_at_mask();
    }
}

/* In place of libc's, for any signal. */
int fault_guard_sigaction(int number, const struct sigaction *action, struct sigaction *old);
