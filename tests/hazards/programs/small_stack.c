/* Starts the trace, allocates and fails on a thread with 32 KiB of stack. */
#include "hazard.h"

static void *work(void *unused)
{
    CUdeviceptr block;
    begin();
    EXPECT(cuMemAlloc(&block, TOO_MUCH), CUDA_ERROR_OUT_OF_MEMORY);
    return unused;
}

int main(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    MUST(cuInit(0));
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 32 << 10); /* refused where pages are large */
    MUST(pthread_create(&thread, &attributes, work, NULL));
    join_threads(&thread, 1);
    return 0;
}
