/* A driver that does nothing, so that a hook's cost is not lost in the simulator's own. */
#include <stddef.h>
#include <stdint.h>

static _Thread_local uint64_t next __attribute__((tls_model("initial-exec")));

int cuInit(void)
{
    return 0;
}

int cuMemAlloc_v2(uint64_t *address)
{
    *address = ((uintptr_t)&next << 4) + (next++ % 8 << 12);
    return 0;
}

int cuMemFree_v2(void)
{
    return 0;
}

int cuCtxGetDevice(int *device)
{
    return *device = 0;
}

int cuCtxGetCurrent(void **context)
{
    *context = NULL;
    return 0;
}
