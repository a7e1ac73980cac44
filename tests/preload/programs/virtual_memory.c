/* Creates, maps and releases physical memory in the orders that real allocators use. */
#include "driver.h"
#include "scenario.h"

static const size_t page_bytes = 2 * MIB;

static CUmemGenericAllocationHandle create_in(CUmemLocationType place)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes =
                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                      .location = {place, 0}};
    CUmemGenericAllocationHandle handle;
    MUST(cuMemCreate(&handle, page_bytes, &properties, 0));
    return handle;
}

static CUmemGenericAllocationHandle create(void)
{
    return create_in(CU_MEM_LOCATION_TYPE_DEVICE);
}

static CUdeviceptr reserve(void)
{
    CUdeviceptr base;
    enter_device(0);
    MUST(cuMemAddressReserve(&base, 1024 * MIB, 0, 0, 0));
    return base;
}

/* As llama.cpp's pool does. */
static CUdeviceptr map_and_release(size_t pages)
{
    CUdeviceptr base = reserve();
    for (size_t page = 0; page < pages; page++) {
        CUmemGenericAllocationHandle handle = create();
        MUST(cuMemMap(base + page * page_bytes, page_bytes, 0, handle, 0));
        MUST(cuMemRelease(handle));
    }
    return base;
}

static void addresses_only(void)
{
    MUST(cuMemAddressFree(reserve(), 1024 * MIB));
}

static void never_mapped(void)
{
    enter_device(0);
    create();
    MUST(cuMemRelease(create()));
}

static void no_context(void)
{
    MUST(cuInit(0));
    create();
}

static void released_while_mapped(void)
{
    map_and_release(100);
}

static void one_unmap_over_several(void)
{
    MUST(cuMemUnmap(map_and_release(4) + page_bytes, 3 * page_bytes));
}

static void unmapped_but_held(void)
{
    CUdeviceptr base = reserve();
    MUST(cuMemMap(base, page_bytes, 0, create(), 0));
    MUST(cuMemUnmap(base, page_bytes));
}

static void one_of_two_aliases_unmapped(void)
{
    CUdeviceptr base = reserve();
    CUmemGenericAllocationHandle handle = create();
    MUST(cuMemMap(base, page_bytes, 0, handle, 0));
    MUST(cuMemMap(base + page_bytes, page_bytes, 0, handle, 0));
    MUST(cuMemRelease(handle));
    MUST(cuMemUnmap(base, page_bytes));
}

/* The retained handle is the first of three that were all released, and so may share one value. */
static CUmemGenericAllocationHandle retain_and_unmap(void)
{
    CUmemGenericAllocationHandle retained;
    CUdeviceptr base = map_and_release(3);
    MUST(cuMemRetainAllocationHandle(&retained, (void *)(base + MIB)));
    MUST(cuMemUnmap(base, 3 * page_bytes));
    return retained;
}

static void retained_past_unmap(void)
{
    retain_and_unmap();
}

static void retained_then_released(void)
{
    MUST(cuMemRelease(retain_and_unmap()));
}

static void freed_as_nccl_does(void)
{
    CUmemGenericAllocationHandle retained;
    CUdeviceptr base = reserve();
    MUST(cuMemMap(base, page_bytes, 0, create(), 0));
    MUST(cuMemRetainAllocationHandle(&retained, (void *)base));
    MUST(cuMemRelease(retained));
    MUST(cuMemUnmap(base, page_bytes));
    MUST(cuMemRelease(retained));
}

static void paused_and_resumed(void)
{
    CUdeviceptr base = map_and_release(1);
    MUST(cuMemUnmap(base, page_bytes));
    MUST(cuMemMap(base, page_bytes, 0, create(), 0));
}

static void imported(void)
{
    const CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    CUmemGenericAllocationHandle copy;
    int descriptor;
    CUdeviceptr base = reserve();
    MUST(cuMemExportToShareableHandle(&descriptor, create(), type, 0));
    MUST(cuMemImportFromShareableHandle(&copy, (void *)(intptr_t)descriptor, type));
    MUST(cuMemMap(base, page_bytes, 0, copy, 0));
    MUST(cuMemRelease(copy));
    MUST(cuMemUnmap(base, page_bytes));
}

static void on_the_host(void)
{
    enter_device(0);
    create_in(CU_MEM_LOCATION_TYPE_HOST_NUMA);
}

MAIN_OF_SCENARIOS(SCENARIO(addresses_only), SCENARIO(never_mapped), SCENARIO(no_context),
                  SCENARIO(released_while_mapped), SCENARIO(one_unmap_over_several),
                  SCENARIO(unmapped_but_held), SCENARIO(one_of_two_aliases_unmapped),
                  SCENARIO(retained_past_unmap), SCENARIO(retained_then_released),
                  SCENARIO(freed_as_nccl_does), SCENARIO(paused_and_resumed), SCENARIO(imported),
                  SCENARIO(on_the_host))
