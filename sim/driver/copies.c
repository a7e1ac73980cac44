/* Copies and fills small buffers, and skips large ones so that a model's weights cost no RAM. */
#include "driver.h"

#define LARGEST_COPY_BYTES (4 << 20)

/* Says whether to do the work now: a captured call does nothing, then or on replay. */
static CUresult queue(CUstream stream, size_t bytes, bool *now)
{
    ENTER();
    CUgraph graph;
    TRY(stream_queue(&stream, &graph));
    *now = !graph && bytes && bytes <= LARGEST_COPY_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    REQUIRE(!bytes || (to && from), INVALID_VALUE);
    bool now;
    TRY(queue(stream, bytes, &now));
    if (now)
        memmove(as_pointer(to), as_pointer(from), bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)
{
    REQUIRE(!bytes || to, INVALID_VALUE);
    bool now;
    TRY(queue(stream, bytes, &now));
    if (now)
        memset(as_pointer(to), value, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    return cuMemcpyAsync(to, from, bytes, NULL);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes)
{
    return cuMemcpy(to, (uintptr_t)from, bytes);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes)
{
    return cuMemcpy((uintptr_t)to, from, bytes);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t bytes)
{
    return cuMemsetD8Async(to, value, bytes, NULL);
}
