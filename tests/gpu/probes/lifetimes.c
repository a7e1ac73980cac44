/* Measures when the driver really takes and gives back device memory. Each figure is the fall in
 * free memory since its scenario began. */
#include "probe.h"
#include <stdbool.h>

static const size_t block_bytes = 64 * MIB;
static long long baseline_bytes;
static CUstream stream;

static void begin_scene(void)
{
    MUST(cuCtxSynchronize());
    baseline_bytes = free_bytes();
}

static void taken(const char *name)
{
    fact(baseline_bytes - free_bytes(), "%s", name);
}

static void plain(void)
{
    CUdeviceptr first, second;
    size_t pitch;
    begin_scene();
    MUST(cuMemAlloc(&first, 1));
    taken("small.first");
    MUST(cuMemAlloc(&second, 1));
    taken("small.second");
    fact((long long)(second - first), "small.distance");
    MUST(cuMemFree(first));
    MUST(cuMemFree(second));
    taken("small.freed");

    begin_scene();
    MUST(cuMemAlloc(&first, 2 * MIB + 1));
    taken("plain.over_one_page");
    MUST(cuMemFree(first));
    MUST(cuMemAllocPitch(&first, &pitch, 1000, 100, 4));
    fact((long long)pitch, "pitch.of_1000");
    MUST(cuMemFree(first));
    fact(cuMemAlloc(&first, 0), "plain.zero_status");
    fact(cuMemAlloc(&first, TOO_MUCH), "plain.too_much_status");
    fact(cuMemFree(0), "plain.free_null_status");
}

static void managed_and_arrays(void)
{
    CUdeviceptr memory;
    begin_scene();
    MUST(cuMemAllocManaged(&memory, block_bytes, CU_MEM_ATTACH_GLOBAL));
    taken("managed.untouched");
    MUST(cuMemsetD8(memory, 1, block_bytes));
    MUST(cuCtxSynchronize());
    taken("managed.touched");
    MUST(cuMemFree(memory));

    CUDA_ARRAY_DESCRIPTOR shape = {4096, 4096, CU_AD_FORMAT_FLOAT, 1};
    CUarray array;
    begin_scene();
    MUST(cuArrayCreate(&array, &shape));
    taken("array.created");
    MUST(cuArrayDestroy(array));
}

static void virtual_memory(void)
{
    CUmemGenericAllocationHandle handles[3], retained;
    begin_scene();
    CUdeviceptr base = reserve_addresses(COUNT(handles) * block_bytes);
    taken("vmm.reserved");
    for (size_t index = 0; index < COUNT(handles); index++) {
        handles[index] = create_physical(block_bytes);
        if (index == 0)
            taken("vmm.created");
        map_writable(base + index * block_bytes, block_bytes, handles[index]);
        MUST(cuMemRelease(handles[index]));
    }
    taken("vmm.released_while_mapped");
    MUST(cuMemRetainAllocationHandle(&retained, (void *)(base + MIB)));
    fact(retained == handles[0], "vmm.retained_handle_is_the_original");
    fact(cuMemUnmap(base, COUNT(handles) * block_bytes), "vmm.one_unmap_status");
    taken("vmm.unmapped_with_one_retained");
    MUST(cuMemRelease(retained));
    taken("vmm.all_released");
}

/* Counts how many handles repeat an earlier one's value, with the earlier memory still mapped or
 * already gone. */
static int repeated_handles(bool keep_mapped)
{
    const size_t page_bytes = 2 * MIB;
    CUmemGenericAllocationHandle handles[256];
    CUdeviceptr base = reserve_addresses(COUNT(handles) * page_bytes);
    int repeats = 0;
    for (size_t index = 0; index < COUNT(handles); index++) {
        handles[index] = create_physical(page_bytes);
        if (keep_mapped)
            map_writable(base + index * page_bytes, page_bytes, handles[index]);
        MUST(cuMemRelease(handles[index]));
        size_t first = 0;
        while (handles[first] != handles[index])
            first++;
        repeats += first < index;
    }
    if (keep_mapped)
        MUST(cuMemUnmap(base, COUNT(handles) * page_bytes));
    return repeats;
}

static void multicast(void)
{
    int supported = 0;
    MUST(cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, 0));
    fact(supported, "multicast.supported");
    CUmulticastObjectProp shape = {.numDevices = 1, .size = 512 * MIB};
    CUmemGenericAllocationHandle group;
    CUresult status = cuMulticastCreate(&group, &shape);
    fact(status, "multicast.one_device_status");
    if (status == CUDA_SUCCESS)
        MUST(cuMemRelease(group));
}

static void pool_reserved(CUmemoryPool pool, const char *name)
{
    cuuint64_t bytes;
    MUST(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes));
    fact((long long)bytes, "%s.reserved", name);
    taken(name);
}

static void pools(void)
{
    CUmemoryPool pool;
    CUdeviceptr memory;
    MUST(cuDeviceGetDefaultMemPool(&pool, 0));
    begin_scene();
    MUST(cuMemAllocAsync(&memory, 1, stream));
    pool_reserved(pool, "pool.one_byte");
    MUST(cuMemFreeAsync(memory, stream));
    MUST(cuMemAllocAsync(&memory, block_bytes, stream));
    pool_reserved(pool, "pool.allocated");
    MUST(cuMemFreeAsync(memory, stream));
    pool_reserved(pool, "pool.freed");
    MUST(cuStreamSynchronize(stream));
    pool_reserved(pool, "pool.synchronised");

    cuuint64_t keep_all = UINT64_MAX;
    MUST(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_all));
    MUST(cuMemAllocAsync(&memory, block_bytes, stream));
    MUST(cuMemFreeAsync(memory, stream));
    MUST(cuStreamSynchronize(stream));
    pool_reserved(pool, "pool.kept");
    MUST(cuMemPoolTrimTo(pool, 0));
    pool_reserved(pool, "pool.trimmed");
    fact(cuMemAllocAsync(&memory, TOO_MUCH, stream), "pool.too_much_status");
}

static void graph_reserved(const char *name)
{
    cuuint64_t bytes;
    MUST(cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes));
    fact((long long)bytes, "%s.reserved", name);
    taken(name);
}

static void graphs(void)
{
    CUdeviceptr memory;
    CUgraph graph;
    CUgraphExec runnable;
    begin_scene();
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuMemAllocAsync(&memory, block_bytes, stream));
    MUST(cuMemFreeAsync(memory, stream));
    MUST(cuStreamEndCapture(stream, &graph));
    graph_reserved("graph.captured");
    MUST(cuGraphInstantiateWithFlags(&runnable, graph, 0));
    graph_reserved("graph.instantiated");
    MUST(cuGraphLaunch(runnable, stream));
    graph_reserved("graph.launched");
    MUST(cuStreamSynchronize(stream));
    MUST(cuGraphExecDestroy(runnable));
    MUST(cuGraphDestroy(graph));
    graph_reserved("graph.destroyed");
    MUST(cuDeviceGraphMemTrim(0));
    graph_reserved("graph.trimmed");
}

/* Sizes of 1, 2 and 4 blocks let one figure tell which of the three survived. */
static void reset(void)
{
    CUdeviceptr memory, pooled;
    enter_primary_context();
    MUST(cuDevicePrimaryCtxReset(0));
    enter_primary_context();
    begin_scene();
    MUST(cuMemAlloc(&memory, block_bytes));
    CUmemGenericAllocationHandle handle = create_physical(2 * block_bytes);
    MUST(cuMemAllocAsync(&pooled, 4 * block_bytes, NULL));
    MUST(cuCtxSynchronize());
    taken("reset.before");
    MUST(cuDevicePrimaryCtxReset(0));
    size_t available, total;
    fact(cuMemGetInfo(&available, &total), "reset.query_status");
    enter_primary_context();
    taken("reset.after");
    fact(cuMemRelease(handle), "reset.release_status");
    fact(cuMemFree(pooled), "reset.pool_free_status");
}

int main(void)
{
    enter_primary_context();
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    plain();
    managed_and_arrays();
    virtual_memory();
    fact(repeated_handles(true), "vmm.repeats_while_mapped");
    fact(repeated_handles(false), "vmm.repeats_after_free");
    multicast();
    pools();
    graphs();
    reset();
    return 0;
}
