/* What the hazard programs share. Each ends with status 0 if it came to no harm. */
#ifndef HAZARD_H
#define HAZARD_H

#include "../../bounds/programs/noise.h"
#include "../../preload/programs/driver.h"
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vlmtrace.h>

static CUcontext context;
static atomic_bool is_over;

static inline void begin(void)
{
    alarm(100); /* a hang fails the test instead of stalling it */
    context = enter_device(0);
    allocate(512);
}

static inline void *keep_allocating(void *unused)
{
    MUST(cuCtxSetCurrent(context));
    while (!is_over)
        MUST(cuMemFree(allocate(512)));
    return unused;
}

/* A block, and a mark of 400 bytes that do not compress. */
static inline void make_noise(void)
{
    static uint64_t seed = 1;
    char name[400] = "";
    for (size_t i = 0; i + 1 < sizeof name; i++)
        name[i] = (char)(1 + noise_below(&seed, 255));
    vlmtrace_mark(name);
    MUST(cuMemFree(allocate(512)));
}

static inline void start_threads(pthread_t *threads, size_t count, void *(*function)(void *))
{
    for (size_t index = 0; index < count; index++)
        MUST(pthread_create(&threads[index], NULL, function, NULL));
}

static inline void join_threads(const pthread_t *threads, size_t count)
{
    for (size_t index = 0; index < count; index++)
        MUST(pthread_join(threads[index], NULL));
}

static inline int status_of(pid_t child)
{
    int status;
    EXPECT(waitpid(child, &status, 0), child);
    return status;
}

#endif
