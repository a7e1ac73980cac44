/* Makes each of the runtime's memory calls once, between `begin NAME` and `end STATUS` lines, so
 * that driver_log.c shows which driver calls it makes. Links against any runtime from 11.8 on. */
#include "probe.h"
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <string.h>

#define AS(label, call) (puts("begin " label), printf("end %d\n", (int)(call)))
#define STEP(function, ...) AS(#function, function(__VA_ARGS__))

/* Gone from the headers of CUDA 13. CUDA 11 ignores the last argument. */
cudaError_t entry_point(const char *, void **, unsigned long long,
                        int *) __asm__("cudaGetDriverEntryPoint");
#pragma weak cudaGetDriverEntryPointByVersion

static void linear(void)
{
    void *memory;
    size_t pitch, available, total;
    struct cudaPitchedPtr volume;
    STEP(cudaMalloc, &memory, 4 * MIB);
    STEP(cudaFree, memory);
    AS("cudaFree(NULL)", cudaFree(NULL));
    AS("cudaMalloc(0)", cudaMalloc(&memory, 0));
    AS("cudaMalloc(too-much)", cudaMalloc(&memory, TOO_MUCH));
    STEP(cudaMallocPitch, &memory, &pitch, 1000, 100);
    STEP(cudaMalloc3D, &volume, (struct cudaExtent){1000, 10, 10});
    STEP(cudaMallocManaged, &memory, 4 * MIB, cudaMemAttachGlobal);
    AS("cudaFree(managed)", cudaFree(memory));
    STEP(cudaMemGetInfo, &available, &total);
}

static void arrays(void)
{
    struct cudaChannelFormatDesc format = {.x = 32, .f = cudaChannelFormatKindFloat};
    struct cudaExtent cube = {64, 64, 64};
    cudaArray_t array;
    cudaMipmappedArray_t pyramid;
    STEP(cudaMallocArray, &array, &format, 1024, 1024, 0);
    STEP(cudaFreeArray, array);
    STEP(cudaMalloc3DArray, &array, &format, cube, 0);
    STEP(cudaMallocMipmappedArray, &pyramid, &format, cube, 3, 0);
    STEP(cudaFreeMipmappedArray, pyramid);
}

static void pinned_host(void)
{
    static _Alignas(4096) char buffer[MIB];
    void *memory;
    STEP(cudaMallocHost, &memory, MIB);
    STEP(cudaFreeHost, memory);
    STEP(cudaHostAlloc, &memory, MIB, 0);
    STEP(cudaHostRegister, buffer, sizeof buffer, 0);
    STEP(cudaHostUnregister, buffer);
}

static void pools(cudaStream_t stream)
{
    struct cudaMemPoolProps place = {.allocType = cudaMemAllocationTypePinned,
                                     .location = {cudaMemLocationTypeDevice, 0}};
    cudaMemPool_t pool;
    void *memory;
    STEP(cudaMallocAsync, &memory, 4 * MIB, stream);
    STEP(cudaFreeAsync, memory, stream);
    AS("cudaMallocAsync(too-much)", cudaMallocAsync(&memory, TOO_MUCH, stream));
    STEP(cudaMemPoolCreate, &pool, &place);
    STEP(cudaMallocFromPoolAsync, &memory, 4 * MIB, pool, stream);
    AS("cudaFree(pool)", cudaFree(memory));
    STEP(cudaStreamSynchronize, stream);
    STEP(cudaMemPoolTrimTo, pool, 0);
    STEP(cudaMemPoolDestroy, pool);
}

static void graphs(cudaStream_t stream)
{
    struct cudaMemAllocNodeParams request = {
        .poolProps = {.allocType = cudaMemAllocationTypePinned,
                      .location = {cudaMemLocationTypeDevice, 0}},
        .bytesize = 4 * MIB};
    cudaGraph_t graph;
    cudaGraphNode_t taken, given_back;
    cudaGraphExec_t runnable;
    void *memory;
    STEP(cudaStreamBeginCapture, stream, cudaStreamCaptureModeGlobal);
    AS("cudaMallocAsync(captured)", cudaMallocAsync(&memory, 4 * MIB, stream));
    AS("cudaFreeAsync(captured)", cudaFreeAsync(memory, stream));
    STEP(cudaStreamEndCapture, stream, &graph);
    STEP(cudaGraphAddMemAllocNode, &taken, graph, NULL, 0, &request);
    STEP(cudaGraphAddMemFreeNode, &given_back, graph, &taken, 1, request.dptr);
    STEP(cudaGraphInstantiateWithFlags, &runnable, graph, 0);
    STEP(cudaGraphUpload, runnable, stream);
    STEP(cudaGraphLaunch, runnable, stream);
    STEP(cudaStreamSynchronize, stream);
    STEP(cudaGraphExecDestroy, runnable);
    STEP(cudaDeviceGraphMemTrim, 0);
}

static void print_owner(const char *route, void *function)
{
    Dl_info where;
    const char *file = function && dladdr(function, &where) ? where.dli_fname : "(none)";
    printf("owner %s %s\n", route, strrchr(file, '/') ? strrchr(file, '/') + 1 : file);
}

static void entry_points(void)
{
    void *function = NULL;
    AS("cudaGetDriverEntryPoint", entry_point("cuMemCreate", &function, 0, NULL));
    print_owner("cudaGetDriverEntryPoint", function);
    if (!cudaGetDriverEntryPointByVersion)
        return;
    function = NULL;
    STEP(cudaGetDriverEntryPointByVersion, "cuMemCreate", &function, 12000, 0, NULL);
    print_owner("cudaGetDriverEntryPointByVersion", function);
}

int main(void)
{
    int count;
    void *memory;
    cudaStream_t stream;
    STEP(cudaGetDeviceCount, &count);
    STEP(cudaSetDevice, 0);
    AS("cudaMalloc(first)", cudaMalloc(&memory, MIB));
    STEP(cudaStreamCreate, &stream);
    linear();
    arrays();
    pinned_host();
    pools(stream);
    graphs(stream);
    entry_points();
    STEP(cudaDeviceReset);
    AS("cudaMalloc(after-reset)", cudaMalloc(&memory, MIB));
    puts("begin exit");
    return 0;
}
