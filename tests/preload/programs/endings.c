/* Takes 64 MiB, meets with what the scenario says, and ends as its first argument says. */
#include "driver.h"
#include "scenario.h"
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

static CUcontext context;

static void start(void)
{
    context = enter_device(0);
    allocate(64 * MIB);
}

/* The argument is `abort`, `kill`, `pause`, `quick`, an exit status, or one after `_` for _exit. */
static void end(void)
{
    const char *how = text_argument(0);
    MUST(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    if (strcmp(how, "abort") == 0)
        abort();
    if (strcmp(how, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(how, "pause") == 0)
        pause_for_test();
    if (strcmp(how, "quick") == 0)
        quick_exit(3);
    if (how[0] == '_')
        _exit((int)strtol(how + 1, NULL, 10));
    exit(number_argument(0));
}

/* These two are exported so that a stack can name them. */
void ask_for_too_much(size_t size_bytes)
{
    CUdeviceptr block;
    EXPECT(cuMemAlloc(&block, size_bytes), CUDA_ERROR_OUT_OF_MEMORY);
}

void serve_request(void)
{
    ask_for_too_much(TOO_MUCH);
}

static void no_failure(void)
{
    start();
    end();
}

static void invalid_call(void)
{
    CUdeviceptr block;
    start();
    EXPECT(cuMemAlloc(&block, 0), CUDA_ERROR_INVALID_VALUE);
    end();
}

static void failure(void)
{
    start();
    serve_request();
    end();
}

static void failure_on_second_device(void)
{
    start();
    enter_device(1);
    serve_request();
    end();
}

static void two_failures(void)
{
    start();
    ask_for_too_much(TOO_MUCH);
    ask_for_too_much(2 * TOO_MUCH);
    end();
}

static void failure_between_peak_and_end(void)
{
    start();
    MUST(cuMemFree(allocate(512 * MIB)));
    CUdeviceptr block = allocate(128 * MIB);
    serve_request();
    MUST(cuMemFree(block));
    end();
}

static void physical_failure(void)
{
    CUmemAllocationProp place = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemGenericAllocationHandle handle;
    start();
    EXPECT(cuMemCreate(&handle, TOO_MUCH, &place, 0), CUDA_ERROR_OUT_OF_MEMORY);
    end();
}

/* For a GPU that is too small for a context. */
static void context_failure(void)
{
    MUST(cuInit(0));
    EXPECT(cuDevicePrimaryCtxRetain(&context, 0), CUDA_ERROR_OUT_OF_MEMORY);
    end();
}

static void fail_then_make_room(void)
{
    start();
    CUdeviceptr filler = allocate(free_bytes() - 128 * MIB);
    ask_for_too_much(256 * MIB);
    MUST(cuMemFree(filler));
}

static void *take_what_was_refused(void *unused)
{
    MUST(cuCtxSetCurrent(context));
    allocate(256 * MIB);
    return unused;
}

static void retry(void)
{
    fail_then_make_room();
    take_what_was_refused(NULL);
    end();
}

static void retry_then_failure(void)
{
    fail_then_make_room();
    take_what_was_refused(NULL);
    serve_request();
    end();
}

static void other_thread_succeeds(void)
{
    pthread_t other;
    fail_then_make_room();
    MUST(pthread_create(&other, NULL, take_what_was_refused, NULL));
    MUST(pthread_join(other, NULL));
    end();
}

static void allocate_and_free(void)
{
    MUST(cuMemFree(allocate(MIB)));
}

/* The handler runs after any that the tracer registers at first use, and before the driver's. */
static void calls_during_exit(void)
{
    MUST(cuInit(0));
    MUST(atexit(allocate_and_free));
    start();
    end();
}

MAIN_OF_SCENARIOS(SCENARIO(no_failure), SCENARIO(invalid_call), SCENARIO(failure),
                  SCENARIO(failure_on_second_device), SCENARIO(two_failures),
                  SCENARIO(failure_between_peak_and_end), SCENARIO(physical_failure),
                  SCENARIO(context_failure), SCENARIO(retry), SCENARIO(retry_then_failure),
                  SCENARIO(other_thread_succeeds), SCENARIO(calls_during_exit))
