/* Calls _exit from a signal handler, which most likely interrupts a hook. */
#include "hazard.h"
#include <signal.h>
#include <sys/time.h>

static void leave(int number)
{
    _exit(number == SIGPROF ? 0 : BROKEN_STATUS);
}

int main(void)
{
    begin();
    signal(SIGPROF, leave);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    keep_allocating(NULL);
    return BROKEN_STATUS;
}
