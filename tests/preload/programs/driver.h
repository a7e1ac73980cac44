/* The driver calls with which most test programs begin. */
#ifndef DRIVER_H
#define DRIVER_H

#include "check.h"
#include <sim_cuda.h>

static inline CUcontext enter_device(CUdevice device)
{
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, device));
    MUST(cuCtxSetCurrent(context));
    return context;
}

static inline CUdeviceptr allocate(size_t size_bytes)
{
    CUdeviceptr address;
    MUST(cuMemAlloc(&address, size_bytes));
    return address;
}

static inline CUstream new_stream(void)
{
    CUstream stream;
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static inline size_t free_bytes(void)
{
    size_t available, total;
    MUST(cuMemGetInfo(&available, &total));
    return available;
}

#endif
