/* Where the shared flags and counters lie. */
#include "interpose/base/state.h"

#include "interpose/base/at_fork.h"

_Atomic enum tracing state_tracing HOT;
_Atomic bool state_has_torch;
void (*_Atomic state_look_for_torch)(void);
struct sharded_counter state_calls_begun, state_calls_ended;

AT_FORK_RESET(state_tracing);
AT_FORK_RESET(state_calls_begun);
AT_FORK_RESET(state_calls_ended);

uint64_t state_call_activity(void)
{
    uint64_t count = sharded_counter_sum(&state_calls_ended);
    return sharded_counter_sum(&state_calls_begun) == count ? count + 1 : 0;
}
