/* What the hardware probes share. A probe prints one `name value` line for each thing it measures
 * and judges nothing: tests/gpu/test_hardware.py holds the expectations. */
#ifndef PROBE_H
#define PROBE_H

#include "tests/preload/programs/check.h"
#include <cuda.h>

static inline CUcontext enter_primary_context(void)
{
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
    return context;
}

static inline long long free_bytes(void)
{
    size_t available, total;
    MUST(cuMemGetInfo(&available, &total));
    return (long long)available;
}

static inline CUmemAllocationProp on_first_device(void)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0}};
}

static inline CUmemGenericAllocationHandle create_physical(size_t size_bytes)
{
    CUmemAllocationProp place = on_first_device();
    CUmemGenericAllocationHandle handle;
    MUST(cuMemCreate(&handle, size_bytes, &place, 0));
    return handle;
}

static inline CUdeviceptr reserve_addresses(size_t size_bytes)
{
    CUdeviceptr base;
    MUST(cuMemAddressReserve(&base, size_bytes, 0, 0, 0));
    return base;
}

static inline void map_writable(CUdeviceptr at, size_t size_bytes,
                                CUmemGenericAllocationHandle handle)
{
    CUmemAccessDesc access = {on_first_device().location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    MUST(cuMemMap(at, size_bytes, 0, handle, 0));
    MUST(cuMemSetAccess(at, size_bytes, &access, 1));
}

#endif
