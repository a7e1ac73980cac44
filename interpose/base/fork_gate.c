/* A count of hooks inside the gate, and a count of forks that wait for them to leave. */
#include "interpose/base/fork_gate.h"

#include <string.h>

#include "interpose/base/os.h"
#include "interpose/base/sharded_counter.h"

enum {
    PATIENCE_US = 2 * SECOND_US
};

static struct sharded_counter inside;
static _Atomic unsigned forks;

static bool has_hooks(void)
{
    return sharded_counter_sum(&inside);
}

static bool has_forks(void)
{
    return forks;
}

static bool wait_while(bool (*is_busy)(void))
{
    for (uint64_t deadline_us = os_monotonic_us() + PATIENCE_US; is_busy(); os_pause_us(50))
        if (os_monotonic_us() > deadline_us)
            return false;
    return true;
}

/* Each side counts itself before it looks at the other, so at least one of them sees. */
void fork_gate_enter(void)
{
    if (thread.gate_depth++)
        return;
    sharded_counter_add(&inside, 1);
    for (bool is_patient = true; forks && is_patient; sharded_counter_add(&inside, 1)) {
        sharded_counter_add(&inside, -1ULL);
        is_patient = wait_while(has_forks);
    }
}

void fork_gate_leave(void)
{
    if (!--thread.gate_depth)
        sharded_counter_add(&inside, -1ULL);
}

/* The depth lets other fork handlers on this thread call CUDA without waiting for themselves. */
void fork_gate_close(void)
{
    forks++;
    if (!thread.gate_depth++)
        wait_while(has_hooks);
}

void fork_gate_open(void)
{
    thread.gate_depth--;
    forks--;
}

void fork_gate_forget(void)
{
    memset(&inside, 0, sizeof inside);
    sharded_counter_add(&inside, --thread.gate_depth > 0);
    forks = 0;
}
