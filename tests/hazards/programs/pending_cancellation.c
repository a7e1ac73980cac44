/* A hook is no cancellation point, though at a failure it waits and writes a message. */
#include "hazard.h"

static atomic_bool has_come_through;

static void *work(void *unused)
{
    CUdeviceptr block;
    MUST(cuCtxSetCurrent(context));
    pthread_cancel(pthread_self());
    EXPECT(cuMemAlloc(&block, TOO_MUCH), CUDA_ERROR_OUT_OF_MEMORY);
    has_come_through = true;
    pthread_testcancel();
    return unused;
}

int main(void)
{
    pthread_t thread;
    void *result;
    begin();
    start_threads(&thread, 1, work);
    MUST(pthread_join(thread, &result));
    REQUIRE(has_come_through && result == PTHREAD_CANCELED);
    allocate(512);
    return 0;
}
