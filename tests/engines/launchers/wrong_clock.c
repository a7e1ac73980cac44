/* A preload that sets a process's calendar clock back by CLOCK_ERROR_S, as on a host without NTP.
 */
#include <semaphore.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static time_t error_s(void)
{
    const char *text = getenv("CLOCK_ERROR_S");
    return text ? strtol(text, NULL, 10) : 0;
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (!result && clock == CLOCK_REALTIME)
        now->tv_sec -= error_s();
    return result;
}

/* The kernel compares the deadline with the true clock. */
int sem_timedwait(sem_t *semaphore, const struct timespec *until)
{
    struct timespec true_until = {until->tv_sec + error_s(), until->tv_nsec};
    return sem_clockwait(semaphore, CLOCK_REALTIME, &true_until);
}
