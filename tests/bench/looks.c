/* Preloaded before the tracer, times its looks at an engine's objects, on any thread. Each lasts
 * from the opening of the process's own memory to its closing. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

_Atomic long look_count, look_ns;

static _Thread_local int memory = -1;
static _Thread_local long start_ns;

/* The thread's own time, so that other programs on its core do not count. */
static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static int (*real_close)(int);

__attribute__((constructor)) static void find_close(void)
{
    real_close = (int (*)(int))dlsym(RTLD_NEXT, "close");
}

int open(const char *path, int flags, ...) // NOLINT(readability-inconsistent-*)
{
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
    va_end(rest);
    if (strcmp(path, "/proc/self/mem") != 0)
        return openat(AT_FDCWD, path, flags, mode);
    start_ns = now_ns();
    return memory = openat(AT_FDCWD, path, flags);
}

int close(int fd)
{
    if (!real_close)
        find_close();
    int result = real_close(fd);
    if (fd >= 0 && fd == memory) {
        memory = -1;
        look_count++;
        look_ns += now_ns() - start_ns;
    }
    return result;
}
