/* Labels its own memory through the public header. */
#include "driver.h"
#include "scenario.h"
#include <pthread.h>
#include <vlmtrace.h>

static void one_call_site(void)
{
    static const char *const phases[] = {"kv_cache", "vision_weights", NULL};
    enter_device(0);
    for (size_t index = 0; index < COUNT(phases); index++) {
        MUST(vlmtrace_set_phase(phases[index]));
        allocate((2 * MIB) << index);
    }
}

static void *allocate_unlabelled(void *context)
{
    MUST(cuCtxSetCurrent(context));
    allocate(8 * MIB);
    return NULL;
}

static void other_thread(void)
{
    pthread_t other;
    MUST(vlmtrace_set_phase("kv_cache"));
    MUST(pthread_create(&other, NULL, allocate_unlabelled, enter_device(0)));
    MUST(pthread_join(other, NULL));
    allocate(2 * MIB);
}

static void misspelt(void)
{
    enter_device(0);
    EXPECT(vlmtrace_set_phase("kv_cash"), -1);
    allocate(2 * MIB);
}

static void mark(void)
{
    enter_device(0);
    allocate(2 * MIB);
    vlmtrace_mark(text_argument(0));
    vlmtrace_mark(NULL);
}

static void without_cuda(void)
{
    MUST(vlmtrace_set_phase("kv_cache"));
    vlmtrace_mark("nothing follows");
}

static void out_of_memory(void)
{
    CUdeviceptr block;
    enter_device(0);
    MUST(vlmtrace_set_phase("kv_cache"));
    allocate(768 * MIB);
    MUST(vlmtrace_set_phase("vision_activations"));
    allocate(96 * MIB);
    EXPECT(cuMemAlloc(&block, 900 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
    exit(1);
}

MAIN_OF_SCENARIOS(SCENARIO(one_call_site), SCENARIO(other_thread), SCENARIO(misspelt),
                  SCENARIO(mark), SCENARIO(without_cuda), SCENARIO(out_of_memory))
