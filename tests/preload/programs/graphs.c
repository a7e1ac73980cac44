/* Captures streams and runs graphs that own memory. */
#include "driver.h"
#include "scenario.h"
#include <pthread.h>

static CUcontext context;
static CUstream stream;

/* The default stream can be captured only where it is per-thread. */
static void set_scene(void)
{
    context = enter_device(0);
#ifndef CUDA_API_PER_THREAD_DEFAULT_STREAM
    stream = new_stream();
#endif
}

static CUgraph end_capture(void)
{
    CUgraph graph;
    MUST(cuStreamEndCapture(stream, &graph));
    return graph;
}

static CUgraph capture_allocation(size_t size_bytes)
{
    CUdeviceptr block;
    set_scene();
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuMemAllocAsync(&block, size_bytes, stream));
    MUST(cuMemFreeAsync(block, stream));
    return end_capture();
}

static CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec runnable;
    MUST(cuGraphInstantiateWithFlags(&runnable, graph, 0));
    return runnable;
}

static void print_reserved(void)
{
    cuuint64_t reserved_bytes;
    MUST(cuStreamSynchronize(stream));
    MUST(cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &reserved_bytes));
    fact((long long)reserved_bytes, "reserved");
}

static void never_launched(void)
{
    instantiate(capture_allocation(64 * MIB));
}

static void uploaded(void)
{
    CUgraphExec runnable = instantiate(capture_allocation(64 * MIB));
    MUST(cuGraphUpload(runnable, stream));
    print_reserved();
}

static void launched_and_destroyed(void)
{
    CUgraph graph = capture_allocation(64 * MIB);
    CUgraphExec runnable = instantiate(graph);
    for (int launch = 0; launch < 5; launch++)
        MUST(cuGraphLaunch(runnable, stream));
    print_reserved();
    MUST(cuGraphExecDestroy(runnable));
    MUST(cuGraphDestroy(graph));
}

static void trimmed(void)
{
    launched_and_destroyed();
    MUST(cuDeviceGraphMemTrim(0));
}

/* The graph leaves its block allocated, and an ordinary free takes it. */
static void built_from_nodes(void)
{
    CUDA_MEM_ALLOC_NODE_PARAMS request = {
        .poolProps = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}},
        .bytesize = 64 * MIB};
    CUgraph graph;
    CUgraphNode node;
    set_scene();
    MUST(cuGraphCreate(&graph, 0));
    MUST(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &request));
    MUST(cuGraphLaunch(instantiate(graph), stream));
    print_reserved();
    MUST(cuMemFree(request.dptr));
}

static void plain_allocation_in_capture(void)
{
    set_scene();
    allocate(2 * MIB);
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    allocate(8 * MIB);
    end_capture();
    allocate(4 * MIB);
}

/* Makes calls that are allowed in a capture, and that tempt a hook to make others that are not. */
static void *make_hooked_calls(void *unused)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUdeviceptr block;
    MUST(cuCtxSetCurrent(context));
    free_bytes();
    MUST(cuThreadExchangeStreamCaptureMode(&mode));
    EXPECT(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    allocate(2 * MIB);
    EXPECT(cuMemAlloc(&block, TOO_MUCH), CUDA_ERROR_OUT_OF_MEMORY);
    MUST(cuThreadExchangeStreamCaptureMode(&mode));
    EXPECT(mode, CU_STREAM_CAPTURE_MODE_RELAXED);
    return unused;
}

static void busy_capture(void)
{
    CUdeviceptr pooled, captured;
    pthread_t other;
    set_scene();
    MUST(cuMemAllocAsync(&pooled, 4 * MIB, stream));
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuMemAllocAsync(&captured, 4 * MIB, stream));
    make_hooked_calls(NULL);
    MUST(pthread_create(&other, NULL, make_hooked_calls, NULL));
    MUST(pthread_join(other, NULL));
    MUST(cuMemFreeAsync(captured, stream));
    end_capture();
}

/* For a GPU of less than 16 GiB. */
static void launch_that_does_not_fit(void)
{
    CUgraphExec runnable = instantiate(capture_allocation(16384 * MIB));
    EXPECT(cuGraphLaunch(runnable, stream), CUDA_ERROR_OUT_OF_MEMORY);
    exit(1);
}

MAIN_OF_SCENARIOS(SCENARIO(never_launched), SCENARIO(uploaded), SCENARIO(launched_and_destroyed),
                  SCENARIO(trimmed), SCENARIO(built_from_nodes),
                  SCENARIO(plain_allocation_in_capture), SCENARIO(busy_capture),
                  SCENARIO(launch_that_does_not_fit))
