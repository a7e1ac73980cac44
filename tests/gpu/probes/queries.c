/* Measures the driver queries that a hook might make: what each returns with no context, whether it
 * spoils a global-mode stream capture, and how long it takes. */
#include "probe.h"
#include <pthread.h>
#include <stdbool.h>
#include <time.h>

static CUcontext context;
static CUstream stream;
static CUmemoryPool pool;
static CUdeviceptr buffer;
static const size_t buffer_bytes = 1024 * MIB;

static union {
    size_t sizes[2];
    cuuint64_t bytes;
    unsigned long long id;
    int number;
    unsigned flags[2];
    CUcontext context;
    CUuuid uuid;
    CUmemoryPool pool;
    CUdeviceptr address;
    CUstreamCaptureStatus status;
} out;

static CUresult swap_capture_mode_twice(void)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    MUST(cuThreadExchangeStreamCaptureMode(&mode));
    return cuThreadExchangeStreamCaptureMode(&mode);
}

static CUresult allocate_and_free(void)
{
    CUresult status = cuMemAlloc(&out.address, 4 * MIB);
    return status == CUDA_SUCCESS ? cuMemFree(out.address) : status;
}

/* The last row is the control: it is known to spoil a capture. */
#define QUERIES(X)                                                                           \
    X(cuMemGetInfo, cuMemGetInfo(&out.sizes[0], &out.sizes[1]))                              \
    X(cuCtxGetCurrent, cuCtxGetCurrent(&out.context))                                        \
    X(cuCtxGetDevice, cuCtxGetDevice(&out.number))                                           \
    X(cuDeviceGetUuid, cuDeviceGetUuid(&out.uuid, 0))                                        \
    X(cuDeviceTotalMem, cuDeviceTotalMem(&out.sizes[0], 0))                                  \
    X(cuDevicePrimaryCtxGetState, cuDevicePrimaryCtxGetState(0, &out.flags[1], &out.number)) \
    X(cuStreamIsCapturing, cuStreamIsCapturing(stream, &out.status))                         \
    X(cuStreamIsCapturing_legacy, cuStreamIsCapturing(CU_STREAM_LEGACY, &out.status))        \
    X(cuStreamGetCtx, cuStreamGetCtx(stream, &out.context))                                  \
    X(cuStreamGetDevice, cuStreamGetDevice(stream, &out.number))                             \
    X(cuPointerGetAttribute,                                                                 \
      cuPointerGetAttribute(&out.number, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, buffer))       \
    X(cuDeviceGetMemPool, cuDeviceGetMemPool(&out.pool, 0))                                  \
    X(cuMemPoolGetAttribute,                                                                 \
      cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &out.bytes))         \
    X(cuDeviceGetGraphMemAttribute,                                                          \
      cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &out.bytes))   \
    X(cuThreadExchangeStreamCaptureMode, swap_capture_mode_twice())                          \
    X(cuMemAlloc, allocate_and_free())

#define DEFINE_QUERY(name, call)     \
    static CUresult ask_##name(void) \
    {                                \
        return call;                 \
    }
#define LIST_QUERY(name, call) {#name, ask_##name},
QUERIES(DEFINE_QUERY)

static const struct query {
    const char *name;
    CUresult (*ask)(void);
} queries[] = {QUERIES(LIST_QUERY)};

struct attempt {
    const struct query *query;
    CUcontext context;
    bool relaxed;
    CUresult status;
};

static void *make_attempt(void *argument)
{
    struct attempt *attempt = argument;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (attempt->context)
        MUST(cuCtxSetCurrent(attempt->context));
    if (attempt->relaxed)
        MUST(cuThreadExchangeStreamCaptureMode(&mode));
    attempt->status = attempt->query->ask();
    if (attempt->relaxed)
        MUST(cuThreadExchangeStreamCaptureMode(&mode));
    return NULL;
}

static void attempt_on_new_thread(struct attempt *attempt)
{
    pthread_t thread;
    MUST(pthread_create(&thread, NULL, make_attempt, attempt));
    MUST(pthread_join(thread, NULL));
}

static void during_capture(const struct query *query, bool other_thread, bool relaxed)
{
    struct attempt attempt = {query, context, relaxed, CUDA_SUCCESS};
    CUgraph graph = NULL;
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuMemsetD8Async(buffer, 0, MIB, stream));
    if (other_thread)
        attempt_on_new_thread(&attempt);
    else
        make_attempt(&attempt);
    CUresult ending = cuStreamEndCapture(stream, &graph);
    if (graph)
        MUST(cuGraphDestroy(graph));
    const char *thread = other_thread ? "other" : "same", *mode = relaxed ? "relaxed" : "global";
    fact(attempt.status, "%s.%s.%s.status", query->name, thread, mode);
    fact(ending, "%s.%s.%s.capture", query->name, thread, mode);
}

static long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static int ascending(const void *left, const void *right)
{
    long long a = *(const long long *)left, b = *(const long long *)right;
    return (a > b) - (a < b);
}

static void measure_cost(const struct query *query)
{
    static long long times_ns[1001];
    for (size_t index = 0; index < COUNT(times_ns); index++) {
        long long start_ns = now_ns();
        MUST(query->ask());
        times_ns[index] = now_ns() - start_ns;
    }
    qsort(times_ns, COUNT(times_ns), sizeof *times_ns, ascending);
    fact(times_ns[COUNT(times_ns) / 2], "%s.median_ns", query->name);
    fact(times_ns[COUNT(times_ns) - 1], "%s.max_ns", query->name);
}

static void while_busy(const struct query *query)
{
    for (int round = 0; round < 300; round++)
        MUST(cuMemsetD8Async(buffer, 0, buffer_bytes, stream));
    long long start_ns = now_ns();
    MUST(query->ask());
    long long took_ns = now_ns() - start_ns;
    fact(cuStreamQuery(stream) == CUDA_SUCCESS, "%s.waited_for_gpu", query->name);
    fact(took_ns, "%s.busy_ns", query->name);
    MUST(cuStreamSynchronize(stream));
}

int main(void)
{
    context = enter_primary_context();
    MUST(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    MUST(cuMemAlloc(&buffer, buffer_bytes));
    MUST(cuDeviceGetDefaultMemPool(&pool, 0));
    for (const struct query *query = queries; query < queries + COUNT(queries); query++) {
        struct attempt without_context = {.query = query};
        attempt_on_new_thread(&without_context);
        fact(without_context.status, "%s.no_context", query->name);
        measure_cost(query);
        while_busy(query);
        for (int variant = 0; variant < 4; variant++)
            during_capture(query, variant & 1, variant & 2);
    }
    return 0;
}
