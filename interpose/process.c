/* Where the process itself meets the tracer: load, exit, and the calls of vlmtrace.h. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/phase.h"
#include "interpose/loader.h"
#include "interpose/os.h"
#include "interpose/thread.h"
#include "interpose/tracer.h"

/* Found at load: _exit is called where the loader must not be, as in a signal handler. */
static void (*next_exit)(int);

static void at_exit(int status, void *unused)
{
    (void)unused;
    int before;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    tracer_exit(status);
    pthread_setcancelstate(before, NULL);
}

/* Registered before main, at_exit runs after the program's handlers and destructors. */
__attribute__((constructor)) static void at_load(void)
{
    struct visit visit;
    thread_step_in(&visit);
    tracer_load();
    next_exit = (void (*)(int))loader_find(RTLD_NEXT, "_exit", NULL);
    on_exit(at_exit, NULL);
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
    tracer_mark(name);
    thread_step_out(&visit);
}
