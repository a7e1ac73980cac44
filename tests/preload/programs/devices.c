/* Puts memory on the second of two GPUs by each means that does not make it current. */
#include "driver.h"
#include "scenario.h"

static const CUmemLocation second_device = {CU_MEM_LOCATION_TYPE_DEVICE, 1};

static void start_on_first_device(void)
{
    enter_device(0);
    allocate(2 * MIB);
}

static void current_context(void)
{
    enter_device(1);
    allocate(32 * MIB);
    start_on_first_device();
}

static void stream_of_other_device(void)
{
    CUdeviceptr block;
    enter_device(1);
    CUstream stream = new_stream();
    start_on_first_device();
    MUST(cuMemAllocAsync(&block, 32 * MIB, stream));
}

static void pool_of_other_device(void)
{
    CUmemPoolProps place = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = second_device};
    CUmemoryPool pool;
    CUdeviceptr block;
    start_on_first_device();
    MUST(cuMemPoolCreate(&pool, &place));
    MUST(cuMemAllocFromPoolAsync(&block, 32 * MIB, pool, NULL));
}

static void default_pool_of_other_device(void)
{
    CUmemoryPool pool;
    CUdeviceptr block;
    start_on_first_device();
    MUST(cuDeviceGetDefaultMemPool(&pool, 1));
    MUST(cuMemAllocFromPoolAsync(&block, 32 * MIB, pool, NULL));
}

static void physical_on_other_device(void)
{
    CUmemAllocationProp place = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = second_device};
    CUmemGenericAllocationHandle handle;
    start_on_first_device();
    MUST(cuMemCreate(&handle, 32 * MIB, &place, 0));
}

static void freed_from_other_device(void)
{
    enter_device(1);
    allocate(32 * MIB);
    CUdeviceptr block = allocate(8 * MIB);
    start_on_first_device();
    MUST(cuMemFree(block));
}

static void other_device_reset(void)
{
    enter_device(1);
    allocate(32 * MIB);
    enter_device(0);
    allocate(8 * MIB);
    MUST(cuDevicePrimaryCtxReset(0));
    start_on_first_device();
}

static void free_memory_query(void)
{
    start_on_first_device();
    pause_for_test();
    fact((long long)free_bytes(), "free");
    allocate(64 * MIB);
}

static void oversubscribed(void)
{
    CUdeviceptr block;
    enter_device(0);
    MUST(cuMemAllocManaged(&block, (size_t)number_argument(0) * MIB, CU_MEM_ATTACH_GLOBAL));
}

MAIN_OF_SCENARIOS(SCENARIO(current_context), SCENARIO(stream_of_other_device),
                  SCENARIO(pool_of_other_device), SCENARIO(default_pool_of_other_device),
                  SCENARIO(physical_on_other_device), SCENARIO(freed_from_other_device),
                  SCENARIO(other_device_reset), SCENARIO(free_memory_query),
                  SCENARIO(oversubscribed))
