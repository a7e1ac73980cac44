/* An exception, and then a thread's cancellation, unwind through a hook. See shim.cpp. */
#include <cstdio>
#include <pthread.h>
#include <stdexcept>

extern "C" {
int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(void **, int);
int cuCtxSetCurrent(void *);
int cuMemAlloc_v2(unsigned long long *, size_t);
}

static int destroyed;
struct Guard {
    ~Guard()
    {
        destroyed++;
    }
};

static void *ask_for(void *size)
{
    Guard guard;
    unsigned long long address;
    cuMemAlloc_v2(&address, reinterpret_cast<size_t>(size));
    return nullptr;
}

int main()
{
    void *context, *result;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context))
        return 1;
    int caught = 0;
    for (int round = 0; round < 3; round++) {
        try {
            ask_for(reinterpret_cast<void *>(1));
        } catch (const std::runtime_error &) {
            caught++;
        }
        ask_for(reinterpret_cast<void *>(4096));
    }
    pthread_t thread;
    pthread_create(&thread, nullptr, ask_for, reinterpret_cast<void *>(2));
    pthread_cancel(thread);
    pthread_join(thread, &result);
    ask_for(reinterpret_cast<void *>(4096));
    std::printf("caught %d\ncancelled %d\ndestroyed %d\n", caught, result == PTHREAD_CANCELED,
                destroyed);
}
