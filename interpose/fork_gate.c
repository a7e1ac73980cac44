/* A count of hooks inside the gate, and a count of forks that wait for them to leave. */
#include "interpose/fork_gate.h"

#include <stdatomic.h>

#include "interpose/os.h"
#include "interpose/thread.h"

enum {
    PATIENCE_US = 2 * SECOND_US
};

static _Atomic unsigned inside, forks;

static bool wait_for_none(const _Atomic unsigned *count)
{
    for (uint64_t deadline_us = os_monotonic_us() + PATIENCE_US; *count; os_pause_us(50))
        if (os_monotonic_us() > deadline_us)
            return false;
    return true;
}

/* Each side counts itself before it looks at the other, so at least one of them sees. */
void fork_gate_enter(void)
{
    if (thread.gate_depth++)
        return;
    inside++;
    for (bool is_patient = true; forks && is_patient; inside++) {
        inside--;
        is_patient = wait_for_none(&forks);
    }
}

void fork_gate_leave(void)
{
    if (!--thread.gate_depth)
        inside--;
}

/* The depth lets other fork handlers on this thread call CUDA without waiting for themselves. */
void fork_gate_close(void)
{
    forks++;
    if (!thread.gate_depth++)
        wait_for_none(&inside);
}

void fork_gate_open(void)
{
    thread.gate_depth--;
    forks--;
}

void fork_gate_forget(void)
{
    inside = --thread.gate_depth > 0;
    forks = 0;
}
