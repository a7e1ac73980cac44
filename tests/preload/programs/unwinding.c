/* Counts calls to sigprocmask while it allocates again and again from one stack. libunwind's slow
 * path, a hundred times the cost of its fast one, gives itself away by making two for each frame.
 */
#include "driver.h"
#include <signal.h>

static _Thread_local long calls;

int sigprocmask(int how, const sigset_t *restrict set, sigset_t *restrict previous)
{
    calls++;
    return pthread_sigmask(how, set, previous);
}

int main(void)
{
    enter_device(0);
    for (int round = 0; round < 1000; round++) {
        allocate(512);
        if (round == 0)
            calls = 0;
    }
    fact(calls, "calls");
    return 0;
}
