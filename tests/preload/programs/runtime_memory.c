/* Takes and gives back each kind of memory through a linked runtime. */
#include "pattern.h"
#include "scenario.h"
#include <dlfcn.h>

static const struct cudaChannelFormatDesc four_bytes = {.x = 32, .f = cudaChannelFormatKindFloat};
static const struct cudaMemPoolProps on_first_device = {.allocType = cudaMemAllocationTypePinned,
                                                        .location = {cudaMemLocationTypeDevice, 0}};

static void plain(void)
{
    PATTERN(void *, cudaMalloc(&block, size_bytes), cudaFree(block));
}

static void managed(void)
{
    PATTERN(void *, cudaMallocManaged(&block, size_bytes, cudaMemAttachGlobal), cudaFree(block));
}

static void stream_ordered(void)
{
    PATTERN(void *, cudaMallocAsync(&block, size_bytes, NULL), cudaFreeAsync(block, NULL));
}

static void named_pool(void)
{
    cudaMemPool_t pool;
    MUST(cudaMemPoolCreate(&pool, &on_first_device));
    PATTERN(void *, cudaMallocFromPoolAsync(&block, size_bytes, pool, NULL), cudaFree(block));
}

static void array(void)
{
    PATTERN(cudaArray_t, cudaMallocArray(&block, &four_bytes, 256, size_bytes / 1024, 0),
            cudaFreeArray(block));
}

static void array_3d(void)
{
    PATTERN(
        cudaArray_t,
        cudaMalloc3DArray(&block, &four_bytes, (struct cudaExtent){512, 512, size_bytes / MIB}, 0),
        cudaFreeArray(block));
}

static void mipmapped(void)
{
    cudaMipmappedArray_t pyramid;
    MUST(cudaMallocMipmappedArray(&pyramid, &four_bytes, (struct cudaExtent){1024, 1024, 0}, 3, 0));
    MUST(cudaFreeMipmappedArray(pyramid));
}

static void pitched(void)
{
    void *block;
    size_t pitch;
    MUST(cudaMallocPitch(&block, &pitch, 1000, 300));
    fact((long long)pitch, "pitch");
}

static void pitched_3d(void)
{
    struct cudaPitchedPtr block;
    MUST(cudaMalloc3D(&block, (struct cudaExtent){1000, 30, 10}));
    fact((long long)block.pitch, "pitch");
}

static void malloc_host(void)
{
    PATTERN(void *, cudaMallocHost(&block, size_bytes), cudaFreeHost(block));
}

static void host_alloc(void)
{
    PATTERN(void *, cudaHostAlloc(&block, size_bytes, 0), cudaFreeHost(block));
}

static void host_register(void)
{
    static _Alignas(4096) char buffers[3][5 * MIB];
    PATTERN(void *, cudaHostRegister(block = buffers[step], size_bytes, 0),
            cudaHostUnregister(block));
}

static void nothing(void)
{
    void *block;
    MUST(cudaFree(NULL));
    MUST(cudaMalloc(&block, 0));
    MUST(cudaFree(block));
}

static void reset(void)
{
    void *block;
    plain();
    MUST(cudaMallocHost(&block, MIB));
    MUST(cudaDeviceReset());
    MUST(cudaMalloc(&block, 2 * MIB));
}

static void graph(void)
{
    cudaStream_t stream;
    cudaGraph_t captured;
    cudaGraphExec_t runnable;
    void *block;
    uint64_t reserved_bytes;
    MUST(cudaStreamCreate(&stream));
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    MUST(cudaMallocAsync(&block, 64 * MIB, stream));
    MUST(cudaFreeAsync(block, stream));
    MUST(cudaStreamEndCapture(stream, &captured));
    MUST(cudaGraphInstantiateWithFlags(&runnable, captured, 0));
    MUST(cudaGraphLaunch(runnable, stream));
    MUST(cudaStreamSynchronize(stream));
    MUST(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemCurrent, &reserved_bytes));
    fact((long long)reserved_bytes, "reserved");
}

static void *entry_point_of(const char *name, unsigned long long flags)
{
    void *function = NULL;
#if CUDART_VERSION >= 12000
    MUST(cudaGetDriverEntryPoint(name, &function, flags, NULL));
#else
    MUST(cudaGetDriverEntryPoint(name, &function, flags));
#endif
    REQUIRE(function);
    return function;
}

static void entry_point(void)
{
    MUST(cudaFree(NULL));
    pattern_through(entry_point_of("cuMemAlloc", 0), entry_point_of("cuMemFree", 0));
}

static void entry_point_per_thread(void)
{
    MUST(cudaFree(NULL));
    async_pattern_through(entry_point_of("cuMemAllocAsync", cudaEnablePerThreadDefaultStream),
                          entry_point_of("cuMemFreeAsync", cudaEnablePerThreadDefaultStream));
}

static void entry_point_by_version(void)
{
    void *take = NULL, *give_back = NULL;
    MUST(cudaFree(NULL));
#if CUDART_VERSION >= 12000
    MUST(cudaGetDriverEntryPointByVersion("cuMemAlloc", &take, 12000, 0, NULL));
    MUST(cudaGetDriverEntryPointByVersion("cuMemFree", &give_back, 12000, 0, NULL));
#endif
    REQUIRE(take && give_back);
    pattern_through(take, give_back);
}

static void default_scope(void)
{
    cudaError_t (*take)(void **, size_t) = dlsym(RTLD_DEFAULT, "cudaMalloc");
    cudaError_t (*give_back)(void *) = dlsym(RTLD_DEFAULT, "cudaFree");
    REQUIRE(take && give_back);
    PATTERN(void *, take(&block, size_bytes), give_back(block));
}

MAIN_OF_SCENARIOS(SCENARIO(plain), SCENARIO(managed), SCENARIO(stream_ordered),
                  SCENARIO(named_pool), SCENARIO(array), SCENARIO(array_3d), SCENARIO(mipmapped),
                  SCENARIO(pitched), SCENARIO(pitched_3d), SCENARIO(malloc_host),
                  SCENARIO(host_alloc), SCENARIO(host_register), SCENARIO(nothing), SCENARIO(reset),
                  SCENARIO(graph), SCENARIO(entry_point), SCENARIO(entry_point_per_thread),
                  SCENARIO(entry_point_by_version), SCENARIO(default_scope))
