/* Preloaded, fails the allocation whose number is FAILING_ALLOCATION, and no other. Without that,
 * says on stderr how many there were. */
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

static _Atomic long made;
static long failing;

__attribute__((constructor)) static void begin(void)
{
    const char *text = getenv("FAILING_ALLOCATION");
    failing = text ? strtol(text, NULL, 10) : 0;
    made = 0;
}

__attribute__((destructor)) static void end(void)
{
    if (!failing)
        fprintf(stderr, "allocations %ld\n", (long)made);
}

static bool fails(void)
{
    if (++made != failing)
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return fails() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return fails() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
    return fails() ? NULL : __libc_realloc(memory, size);
}
