/* Returns from main while threads are inside hooks. */
#include "hazard.h"

static void *allocate_until_refused(void *unused)
{
    cuCtxSetCurrent(context);
    for (CUdeviceptr block;;)
        if (!cuMemAlloc(&block, 512))
            cuMemFree(block);
    return unused;
}

int main(void)
{
    pthread_t allocators[3];
    begin();
    start_threads(allocators, COUNT(allocators), allocate_until_refused);
    usleep(20000);
    return 0;
}
