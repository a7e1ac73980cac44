/* Makes the objects behind opaque handles and remembers which exist. */
#include <search.h>

#include "driver.h"

static void *handles[HANDLE_GRAPH_EXEC + 1]; /* a tree for each kind */

static int compare(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *host_allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        abort();
    return memory;
}

void *handle_new(enum handle_kind kind, size_t bytes)
{
    void *handle = host_allocate(bytes);
    if (!tsearch(handle, &handles[kind], compare))
        abort();
    return handle;
}

bool handle_is(const void *handle, enum handle_kind kind)
{
    return tfind(handle, &handles[kind], compare) != NULL;
}

void handle_delete(void *handle)
{
    for (size_t kind = 0; kind < sizeof handles / sizeof *handles; kind++)
        tdelete(handle, &handles[kind], compare);
    free(handle);
}
