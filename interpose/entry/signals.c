/* libc's ways to handle and to block a signal, so that the fault guard keeps its place in front of
 * a SIGBUS handler that the program installs later; and to send one, which tells a worker that was
 * stopped from one that crashed. All else is passed on as it came. */
#include <dlfcn.h>
#include <unistd.h>

#include "interpose/base/fault_guard.h"
#include "interpose/base/loader.h"
#include "interpose/session/session.h"

enum next {
    NEXT_SIGNAL,
    NEXT_SYSV_SIGNAL,
    NEXT_SIGPROCMASK,
    NEXT_PTHREAD_SIGMASK,
    NEXT_KILL,
    NEXT_KILLPG,
    NEXT_COUNT
};

static void *next(enum next which)
{
    static const char *const names[] = {"signal",          "__sysv_signal", "sigprocmask",
                                        "pthread_sigmask", "kill",          "killpg"};
    static _Atomic(void *) functions[NEXT_COUNT];
    if (!functions[which])
        functions[which] = loader_find(RTLD_NEXT, names[which], NULL);
    return functions[which];
}

/* These are called where the loader must not be, as in a signal handler. */
__attribute__((constructor)) static void find_all(void)
{
    for (enum next which = 0; which < NEXT_COUNT; which++)
        next(which);
    fault_guard_sigaction(SIGINT, NULL, NULL);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved
EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    return fault_guard_sigaction(number, action, old);
}

static sighandler_t set_handler(enum next which, int number, sighandler_t handler, unsigned flags)
{
    if (number != SIGBUS || handler == SIG_ERR)
        return ((sighandler_t(*)(int, sighandler_t))next(which))(number, handler);
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)flags}, old;
    return fault_guard_sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

EXPORTED sighandler_t signal(int number, sighandler_t handler)
{
    return set_handler(NEXT_SIGNAL, number, handler, SA_RESTART);
}

/* What `signal` means in a program that was compiled as strict C. */
EXPORTED sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return set_handler(NEXT_SYSV_SIGNAL, number, handler, SA_RESETHAND | SA_NODEFER);
}

static int set_mask(enum next which, int how, const sigset_t *mask, sigset_t *old)
{
    fault_guard_doubt_mask();
    return ((int (*)(int, const sigset_t *, sigset_t *))next(which))(how, mask, old);
}

EXPORTED int sigprocmask(int how, const sigset_t *mask, sigset_t *old)
{
    return set_mask(NEXT_SIGPROCMASK, how, mask, old);
}

EXPORTED int pthread_sigmask(int how, const sigset_t *mask, sigset_t *old)
{
    return set_mask(NEXT_PTHREAD_SIGMASK, how, mask, old);
}

static int send_signal(enum next which, pid_t whom, int number)
{
    int result = ((int (*)(pid_t, int))next(which))(whom, number);
    bool stops = number == SIGTERM || number == SIGKILL || number == SIGINT || number == SIGQUIT ||
                 number == SIGHUP;
    if (!result && stops && (which == NEXT_KILLPG || whom != getpid()))
        session_see_signal_sent();
    return result;
}

EXPORTED int kill(pid_t pid, int number)
{
    return send_signal(NEXT_KILL, pid, number);
}

EXPORTED int killpg(pid_t group, int number)
{
    return send_signal(NEXT_KILLPG, group, number);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
