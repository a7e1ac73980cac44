/* Takes and gives back each kind of memory through a linked driver, and ends contexts under it. */
#include "driver.h"
#include "pattern.h"
#include "scenario.h"
#include <sys/wait.h>

static void plain(void)
{
    enter_device(0);
    PATTERN(CUdeviceptr, cuMemAlloc(&block, size_bytes), cuMemFree(block));
}

static void managed(void)
{
    enter_device(0);
    PATTERN(CUdeviceptr, cuMemAllocManaged(&block, size_bytes, CU_MEM_ATTACH_GLOBAL),
            cuMemFree(block));
}

static void stream_ordered(void)
{
    enter_device(0);
    PATTERN(CUdeviceptr, cuMemAllocAsync(&block, size_bytes, NULL), cuMemFreeAsync(block, NULL));
}

static void named_pool(void)
{
    CUmemPoolProps place = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                            .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemoryPool pool;
    enter_device(0);
    MUST(cuMemPoolCreate(&pool, &place));
    PATTERN(CUdeviceptr, cuMemAllocFromPoolAsync(&block, size_bytes, pool, NULL), cuMemFree(block));
}

static CUresult create_array(CUarray *array, size_t size_bytes)
{
    CUDA_ARRAY_DESCRIPTOR shape = {256, size_bytes / 1024, CU_AD_FORMAT_HALF, 2};
    return cuArrayCreate(array, &shape);
}

static void array(void)
{
    enter_device(0);
    PATTERN(CUarray, create_array(&block, size_bytes), cuArrayDestroy(block));
}

static CUresult create_array_3d(CUarray *array, size_t size_bytes)
{
    CUDA_ARRAY3D_DESCRIPTOR shape = {512, 512, size_bytes / MIB, CU_AD_FORMAT_UNSIGNED_INT8, 4, 0};
    return cuArray3DCreate(array, &shape);
}

static void array_3d(void)
{
    enter_device(0);
    PATTERN(CUarray, create_array_3d(&block, size_bytes), cuArrayDestroy(block));
}

static void mipmapped(void)
{
    CUDA_ARRAY3D_DESCRIPTOR shape = {1024, 1024, 0, CU_AD_FORMAT_FLOAT, 1, 0};
    CUmipmappedArray pyramid;
    enter_device(0);
    MUST(cuMipmappedArrayCreate(&pyramid, &shape, 3));
    MUST(cuMipmappedArrayDestroy(pyramid));
}

static void pitched(void)
{
    CUdeviceptr block;
    size_t pitch;
    enter_device(0);
    MUST(cuMemAllocPitch(&block, &pitch, 1000, 300, 4));
    fact((long long)pitch, "pitch");
}

static void malloc_host(void)
{
    enter_device(0);
    PATTERN(void *, cuMemAllocHost(&block, size_bytes), cuMemFreeHost(block));
}

static void host_alloc(void)
{
    enter_device(0);
    PATTERN(void *, cuMemHostAlloc(&block, size_bytes, 0), cuMemFreeHost(block));
}

static void host_register(void)
{
    static _Alignas(4096) char buffers[3][5 * MIB];
    enter_device(0);
    PATTERN(void *, cuMemHostRegister(block = buffers[step], size_bytes, 0),
            cuMemHostUnregister(block));
}

static void refused_calls(void)
{
    CUdeviceptr block;
    enter_device(0);
    EXPECT(cuMemAlloc(&block, 0), CUDA_ERROR_INVALID_VALUE);
    block = allocate(4 * MIB);
    REQUIRE(cuMemFree(block + MIB) != CUDA_SUCCESS);
    REQUIRE(cuMemFreeHost((void *)block) != CUDA_SUCCESS);
}

static void context_destroyed(void)
{
    CUcontext primary = enter_device(0), own;
    CUarray image;
    allocate(MIB);
    MUST(cuCtxCreate(&own, NULL, 0, 0));
    allocate(2 * MIB);
    MUST(create_array(&image, 4 * MIB));
    MUST(cuCtxDestroy(own));
    MUST(cuCtxSetCurrent(primary));
}

static void one_of_two_releases(void)
{
    enter_device(0);
    enter_device(0);
    allocate(MIB);
    MUST(cuDevicePrimaryCtxRelease(0));
}

static void last_release(void)
{
    one_of_two_releases();
    MUST(cuDevicePrimaryCtxRelease(0));
}

static void reset_with_survivors(void)
{
    CUmemAllocationProp place = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr block;
    enter_device(0);
    allocate(MIB);
    MUST(cuMemAllocManaged(&block, 2 * MIB, CU_MEM_ATTACH_GLOBAL));
    MUST(cuMemCreate(&handle, 4 * MIB, &place, 0));
    MUST(cuMemAllocAsync(&block, 8 * MIB, NULL));
    MUST(cuCtxSynchronize());
    MUST(cuDevicePrimaryCtxReset(0));
}

/* The fork comes first: a child cannot use CUDA once its parent has. */
static void shared_with_another_process(void)
{
    CUipcMemHandle handle;
    int channel[2], status;
    MUST(pipe(channel));
    pid_t importer = fork();
    enter_device(0);
    if (importer == 0) {
        CUdeviceptr opened;
        EXPECT(read(channel[0], &handle, sizeof handle), sizeof handle);
        allocate(MIB);
        MUST(cuIpcOpenMemHandle(&opened, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
        MUST(cuIpcCloseMemHandle(opened));
        exit(0);
    }
    MUST(cuIpcGetMemHandle(&handle, allocate(8 * MIB)));
    EXPECT(write(channel[1], &handle, sizeof handle), sizeof handle);
    EXPECT(waitpid(importer, &status, 0), importer);
    MUST(status);
    fact(importer, "importer");
}

MAIN_OF_SCENARIOS(SCENARIO(plain), SCENARIO(managed), SCENARIO(stream_ordered),
                  SCENARIO(named_pool), SCENARIO(array), SCENARIO(array_3d), SCENARIO(mipmapped),
                  SCENARIO(pitched), SCENARIO(malloc_host), SCENARIO(host_alloc),
                  SCENARIO(host_register), SCENARIO(refused_calls), SCENARIO(context_destroyed),
                  SCENARIO(one_of_two_releases), SCENARIO(last_release),
                  SCENARIO(reset_with_survivors), SCENARIO(shared_with_another_process))
