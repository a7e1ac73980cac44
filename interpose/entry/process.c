/* Where the process itself meets the tracer: load, exit, and the calls of vlmtrace.h. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/format/phase.h"
#include "interpose/base/loader.h"
#include "interpose/base/os.h"
#include "interpose/base/thread.h"
#include "interpose/entry/exceptions.h"
#include "interpose/session/session.h"

/* Found at load: these are called where the loader must not be, as in a signal handler. */
static void (*next_exit)(int), (*next_quick_exit)(int), (*next_abort)(void);
static _Atomic int quick_exit_status;

static void find_next(void)
{
    next_exit = (void (*)(int))loader_find(RTLD_NEXT, "_exit", NULL);
    next_quick_exit = (void (*)(int))loader_find(RTLD_NEXT, "quick_exit", NULL);
    next_abort = (void (*)(void))loader_find(RTLD_NEXT, "abort", NULL);
}

static void at_exit(int status, void *unused)
{
    (void)unused;
    int before;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    session_exit(status);
    pthread_setcancelstate(before, NULL);
}

static void at_quick(void)
{
    at_exit(quick_exit_status, NULL);
}

/* Registered before main, at_exit runs after the program's handlers and destructors. */
__attribute__((constructor)) static void at_load(void)
{
    struct visit visit;
    thread_step_in(&visit);
    session_load();
    exceptions_set_up();
    find_next();
    on_exit(at_exit, NULL);
    at_quick_exit(at_quick);
    thread_step_out(&visit);
}

EXPORTED void _exit(int status)
{
    at_exit(status, NULL);
    if (next_exit)
        next_exit(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

EXPORTED void _Exit(int status)
{
    _exit(status);
}

EXPORTED void quick_exit(int status)
{
    quick_exit_status = status;
    if (!next_quick_exit)
        find_next();
    next_quick_exit(status);
    __builtin_trap();
}

EXPORTED void abort(void)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    session_abort();
    if (!next_abort)
        find_next();
    next_abort();
    __builtin_trap();
}

EXPORTED int vlmtrace_set_phase(const char *name)
{
    int phase = name && *name ? name_index(phase_names, PHASE_COUNT, name) : -1;
    thread.phase = (uint8_t)(1 + phase);
    if (phase >= 0 || !name || !*name)
        return 0;

    static _Atomic bool has_said;
    struct visit visit;
    thread_step_in(&visit);
    if (!has_said)
        say("'%.40s' is not a phase such as kv_cache or llm_weights; the rules apply.", name);
    has_said = true;
    thread_step_out(&visit);
    return -1;
}

EXPORTED void vlmtrace_mark(const char *name)
{
    if (!name || thread.is_inside)
        return;
    struct visit visit;
    thread_step_in(&visit);
    session_mark(name);
    thread_step_out(&visit);
}
