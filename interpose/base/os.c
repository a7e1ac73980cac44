/* Time, threads and stderr. */
#include "interpose/base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "interpose/base/thread.h"

_Thread_local struct thread thread;

int (*_Atomic os_read_clock)(clockid_t, struct timespec *) HOT = clock_gettime;

uint64_t os_monotonic_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND_US + (uint64_t)now.tv_nsec / 1000;
}

/* The kernel reads the set before it refuses the invalid first argument. */
bool os_is_readable(uintptr_t address)
{
    return address && !(syscall(SYS_rt_sigprocmask, -1, address, NULL, 8) && errno == EFAULT);
}

void os_pause_us(long microseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = microseconds * 1000}, NULL);
}

bool os_wait(sem_t *semaphore, long microseconds)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += microseconds * 1000;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    return !sem_timedwait(semaphore, &until) || errno != ETIMEDOUT;
}

int os_start_thread(void *(*function)(void *))
{
    /* The demangler is greedy, and the program's thread-local data comes out of this too. */
    const size_t least_bytes = 2 << 20;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    size_t stack_bytes;
    if (!pthread_attr_getstacksize(&attributes, &stack_bytes) && stack_bytes < least_bytes)
        pthread_attr_setstacksize(&attributes, least_bytes);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t unused;
    int error = pthread_create(&unused, &attributes, function, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

static bool has_no_stderr;

void os_note_stderr(void)
{
    has_no_stderr = fcntl(STDERR_FILENO, F_GETFD) < 0;
}

void os_write_stderr(const char *text)
{
    /* A file that is meant as stderr is passed on to children; one that only took its place is not.
     */
    if (has_no_stderr || fcntl(STDERR_FILENO, F_GETFD))
        return;
    sigset_t raised, blocked, before;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    blocked = raised;
    sigaddset(&blocked, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);

    for (size_t left = strlen(text); left;) {
        /* Nobody may be reading the pipe, and the program itself may never write to it. */
        if (!poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, 1000))
            break;
        ssize_t written = write(STDERR_FILENO, text, left);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0 && (errno == EPIPE || errno == EFBIG))
            sigtimedwait(&raised, NULL, &(struct timespec){0});
        if (written <= 0)
            break;
        text += written;
        left -= (size_t)written;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void say(const char *format, ...)
{
    char line[1024] = "vlmtrace: ";
    size_t used = strlen(line);
    va_list args;
    va_start(args, format);
    vsnprintf(line + used, sizeof line - used - 1, format, args);
    va_end(args);
    memcpy(line + strlen(line), "\n", 2);
    os_write_stderr(line);
}
