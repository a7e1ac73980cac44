/* Lets a program label its own GPU memory.
 *
 * There is nothing to link: each function looks for the preloaded tracer, and does nothing in a
 * program that is not traced. (Before glibc 2.34, add -ldl.) The tracer exports the same two names,
 * so Python reaches them as ctypes.CDLL(None).vlmtrace_set_phase(b"kv_cache"). */
#ifndef VLMTRACE_H
#define VLMTRACE_H

#include <dlfcn.h>
#include <string.h>

/* Gives everything that the calling thread allocates from now on the phase `name`, whatever the
 * rules say. NULL or "" returns to the rules. Returns 0, or -1 if `name` is not a phase. */
static inline int vlmtrace_set_phase(const char *name)
{
    int (*function)(const char *);
    void *symbol = dlsym(NULL /* RTLD_DEFAULT */, "vlmtrace_set_phase");
    memcpy(&function, &symbol, sizeof function);
    return symbol ? function(name) : 0;
}

/* Names this moment. The report shows the latest marks, with the memory in use at each. */
static inline void vlmtrace_mark(const char *name)
{
    void (*function)(const char *);
    void *symbol = dlsym(NULL /* RTLD_DEFAULT */, "vlmtrace_mark");
    memcpy(&function, &symbol, sizeof function);
    if (symbol)
        function(name);
}

#endif
