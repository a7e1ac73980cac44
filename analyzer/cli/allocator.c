/* Stands before the C library's allocator, and ends the command when that fails.
 *
 * zstd, libarchive, jansson, the ledger and libc itself each answer a failed allocation in a way of
 * their own: a missing field, a short text, a "damaged" frame. Each would end in a wrong report.
 * Here none of them ever sees one. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>

#include "analyzer/base/error.h"

/* A sanitizer must be the allocator, and ends the process by itself. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#define INTERPOSED __attribute__((visibility("default"), used))

/* Whichever comes next, since `free` is that one's: a user may have jemalloc preloaded. */
static void *(*next_malloc)(size_t), *(*next_calloc)(size_t, size_t);
static void *(*next_realloc)(void *, size_t);

/* The first call comes before any thread. An old dlsym allocates, and copes if it gets nothing. */
static bool find_next(void)
{
    static volatile bool is_looking;
    if (!next_realloc && !is_looking) {
        is_looking = true;
        next_malloc = (void *(*)(size_t))dlsym(RTLD_NEXT, "malloc");
        next_calloc = (void *(*)(size_t, size_t))dlsym(RTLD_NEXT, "calloc");
        next_realloc = (void *(*)(void *, size_t))dlsym(RTLD_NEXT, "realloc");
    }
    return next_realloc;
}

static void *checked(void *memory, bool is_empty)
{
    if (!memory && !is_empty)
        die_for_lack_of_memory();
    return memory;
}

INTERPOSED void *malloc(size_t size)
{
    return find_next() ? checked(next_malloc(size), !size) : NULL;
}

INTERPOSED void *calloc(size_t count, size_t size)
{
    return find_next() ? checked(next_calloc(count, size), !count || !size) : NULL;
}

INTERPOSED void *realloc(void *memory, size_t size)
{
    return find_next() ? checked(next_realloc(memory, size), !size) : NULL;
}

#endif
