/* A SIGBUS handler that stands in front of the program's. */
#include "interpose/base/fault_guard.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "interpose/base/at_fork.h"
#include "interpose/base/loader.h"

typedef int sigaction_function(int, const struct sigaction *, struct sigaction *);

_Atomic bool fault_guard_is_armed HOT;

static struct {
    _Atomic pid_t holder;     /* of the lock, which is held with all signals blocked */
    _Atomic pid_t pid;        /* that the guard was set up in */
    struct sigaction program; /* what it believes to be installed */
    char *start;
    size_t size;
    sem_t *wake;
    _Atomic bool has_caught;
} guard;

static const uint64_t only_sigbus = 1ULL << (SIGBUS - 1);

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    static _Atomic(sigaction_function *) next;
    if (!next)
        next = (sigaction_function *)loader_find(RTLD_NEXT, "sigaction", NULL);
    return atomic_load(&next)(number, action, old);
}

static uint64_t change_mask(int how, uint64_t mask)
{
    uint64_t before = 0;
    syscall(SYS_rt_sigprocmask, how, &mask, &before, sizeof mask);
    return before;
}

/* Returns false in a child that shares the guard, or has a copy that no fork handler has reset. */
static bool lock(uint64_t *mask)
{
    pid_t pid = getpid(), holder = 0;
    if (guard.pid && guard.pid != pid)
        return false;
    *mask = change_mask(SIG_SETMASK, UINT64_MAX);
    for (; !atomic_compare_exchange_strong(&guard.holder, &holder, pid); holder = 0) {
        if (holder != pid) {
            change_mask(SIG_SETMASK, *mask);
            return false;
        }
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 10000}, NULL);
    }
    return true;
}

static void unlock(uint64_t mask)
{
    guard.holder = 0;
    change_mask(SIG_SETMASK, mask);
}

static bool is_function(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void on_sigbus(int number, siginfo_t *info, void *context);

/* To ignore the signal, the guard stands down: a program that this one starts inherits that. */
static void install(void)
{
    struct sigaction action = guard.program;
    bool is_ignored = action.sa_handler == SIG_IGN;
    if (is_ignored) {
        fault_guard_is_armed = false;
    } else {
        action.sa_flags = is_function(&action) ? action.sa_flags : SA_ONSTACK | SA_RESTART;
        action.sa_flags = (action.sa_flags & ~(int)SA_RESETHAND) | SA_SIGINFO;
        action.sa_sigaction = on_sigbus;
    }
    fault_guard_is_armed = !real_sigaction(SIGBUS, &action, NULL) && !is_ignored;
}

static bool replace_mapping(const siginfo_t *info)
{
    if (info->si_code <= 0 || (size_t)((char *)info->si_addr - guard.start) >= guard.size ||
        syscall(SYS_mmap, guard.start, guard.size, PROT_READ | PROT_WRITE,
                MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == -1)
        return false;
    guard.has_caught = true;
    sem_post(guard.wake);
    return true;
}

static struct sigaction take_programs_action(void)
{
    uint64_t mask;
    if (!lock(&mask))
        return guard.program;
    struct sigaction action = guard.program;
    if (action.sa_flags & (int)SA_RESETHAND && is_function(&action)) {
        guard.program.sa_handler = SIG_DFL;
        install();
    }
    unlock(mask);
    return action;
}

static void on_sigbus(int number, siginfo_t *info, void *context)
{
    int error_number = errno;
    struct sigaction action = {.sa_handler = SIG_IGN};
    if (info->si_code <= 0 && thread.is_unblocking_sigbus)
        thread.owes_sigbus = true;
    else if (!replace_mapping(info))
        action = take_programs_action();

    if (action.sa_handler == SIG_DFL) { /* it arrives again as this returns, as it first came */
        real_sigaction(SIGBUS, &action, NULL);
        syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), SIGBUS, info);
    }
    errno = error_number;
    if (!is_function(&action))
        return;
    fault_guard_doubt_mask();
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, info, context);
    else
        action.sa_handler(number);
}

void fault_guard_set_up(void *start, size_t size, sem_t *wake)
{
    uint64_t mask;
    if (!lock(&mask))
        return;
    guard.start = start;
    guard.size = size;
    guard.wake = wake;
    if (!real_sigaction(SIGBUS, NULL, &guard.program)) {
        guard.pid = getpid();
        install();
    }
    unlock(mask);
}

/* A handler that has displaced ours may pass signals on to it, so it cannot be put behind ours. */
static bool is_in_charge(void)
{
    struct sigaction actual;
    if (!guard.pid || real_sigaction(SIGBUS, NULL, &actual))
        return false;
    fault_guard_is_armed = actual.sa_sigaction == on_sigbus;
    if (!is_function(&actual))
        guard.program = actual;
    return fault_guard_is_armed || !is_function(&actual);
}

void fault_guard_check(void)
{
    uint64_t mask;
    if (!lock(&mask))
        return;
    if (is_in_charge() && guard.program.sa_handler == SIG_DFL && !fault_guard_is_armed)
        install();
    unlock(mask);
}

int fault_guard_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    uint64_t mask;
    if (number != SIGBUS || !lock(&mask))
        return real_sigaction(number, action, old);
    int result = 0;
    if (is_in_charge()) {
        struct sigaction before = guard.program;
        if (action && action->sa_sigaction != on_sigbus) {
            guard.program = *action;
            install();
        }
        if (old)
            *old = before;
    } else {
        result = real_sigaction(number, action, old);
    }
    unlock(mask);
    return result;
}

bool fault_guard_has_caught(bool should_clear)
{
    return should_clear ? atomic_exchange(&guard.has_caught, false) : guard.has_caught;
}

static void stop_unblocking(void)
{
    thread.is_unblocking_sigbus = false;
    atomic_signal_fence(memory_order_seq_cst);
    if (thread.owes_sigbus) { /* one that was sent to the program, and had been waiting */
        thread.owes_sigbus = false;
        kill(getpid(), SIGBUS);
    }
}

enum cover fault_guard_enter(void)
{
    if (!fault_guard_is_armed)
        return COVER_NONE;
    if (thread.takes_sigbus)
        return COVER_AS_IS;
    thread.is_unblocking_sigbus = true;
    if (change_mask(SIG_UNBLOCK, only_sigbus) & only_sigbus)
        return COVER_BY_UNBLOCKING;
    thread.takes_sigbus = true;
    stop_unblocking();
    return COVER_AS_IS;
}

void fault_guard_leave(enum cover cover)
{
    if (cover == COVER_BY_UNBLOCKING) {
        change_mask(SIG_BLOCK, only_sigbus);
        fault_guard_doubt_mask();
        stop_unblocking();
    }
}

__attribute__((noinline)) void fault_guard_look_at_mask(void)
{
    uint64_t mask = only_sigbus;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask);
    thread.takes_sigbus = !(mask & only_sigbus);
}

static void stand_down_in_child(void)
{
    if (is_in_charge() && fault_guard_is_armed)
        real_sigaction(SIGBUS, &guard.program, NULL);
    fault_guard_is_armed = guard.has_caught = false;
    guard.holder = guard.pid = 0;
}
AT_FORK_CALL(stand_down_in_child);
