/* The runtime's allocation calls that need more than passing on: pitches, formats and size 0. */
#include <string.h>

#include "runtime.h"

cudaError_t cudaMalloc(void **pointer, size_t bytes)
{
    TRY(runtime_make_context());
    REQUIRE(pointer);
    *pointer = NULL;
    return bytes ? runtime_result(sim_driver.cuMemAlloc_v2((CUdeviceptr *)pointer, bytes))
                 : cudaSuccess;
}

cudaError_t cudaMallocManaged(void **pointer, size_t bytes, unsigned flags)
{
    TRY(runtime_make_context());
    REQUIRE(pointer);
    *pointer = NULL;
    return bytes
               ? runtime_result(sim_driver.cuMemAllocManaged((CUdeviceptr *)pointer, bytes, flags))
               : cudaSuccess;
}

cudaError_t cudaMallocPitch(void **pointer, size_t *pitch, size_t width, size_t height)
{
    TRY(runtime_make_context());
    REQUIRE(pointer && pitch);
    *pointer = NULL;
    *pitch = 0;
    if (!width || !height)
        return cudaSuccess;
    return runtime_result(
        sim_driver.cuMemAllocPitch_v2((CUdeviceptr *)pointer, pitch, width, height, 4));
}

cudaError_t cudaMalloc3D(struct cudaPitchedPtr *pointer, struct cudaExtent extent)
{
    size_t rows = 0;
    REQUIRE(pointer && !__builtin_mul_overflow(extent.height, extent.depth, &rows));
    pointer->xsize = extent.width;
    pointer->ysize = extent.height;
    return cudaMallocPitch(&pointer->ptr, &pointer->pitch, extent.width, rows);
}

cudaError_t cudaIpcOpenMemHandle(void **pointer, cudaIpcMemHandle_t handle, unsigned flags)
{
    CUipcMemHandle same;
    memcpy(&same, &handle, sizeof same);
    TRY(runtime_make_context());
    return runtime_result(sim_driver.cuIpcOpenMemHandle_v2((CUdeviceptr *)pointer, same, flags));
}

static cudaError_t describe_array(CUDA_ARRAY3D_DESCRIPTOR *shape,
                                  const struct cudaChannelFormatDesc *format,
                                  struct cudaExtent extent, unsigned flags)
{
    static const CUarray_format formats[][3] = {
        [cudaChannelFormatKindSigned] = {CU_AD_FORMAT_SIGNED_INT8, CU_AD_FORMAT_SIGNED_INT16,
                                         CU_AD_FORMAT_SIGNED_INT32},
        [cudaChannelFormatKindUnsigned] = {CU_AD_FORMAT_UNSIGNED_INT8, CU_AD_FORMAT_UNSIGNED_INT16,
                                           CU_AD_FORMAT_UNSIGNED_INT32},
        [cudaChannelFormatKindFloat] = {0, CU_AD_FORMAT_HALF, CU_AD_FORMAT_FLOAT},
    };
    TRY(runtime_make_context());
    REQUIRE(format && format->f <= cudaChannelFormatKindFloat);
    REQUIRE(format->x == 8 || format->x == 16 || format->x == 32);
    *shape = (CUDA_ARRAY3D_DESCRIPTOR){
        .Width = extent.width,
        .Height = extent.height,
        .Depth = extent.depth,
        .Format = formats[format->f][format->x / 16],
        .NumChannels = 1 + (format->y > 0) + (format->z > 0) + (format->w > 0),
        .Flags = flags,
    };
    return cudaSuccess;
}

cudaError_t cudaMalloc3DArray(cudaArray_t *array, const struct cudaChannelFormatDesc *format,
                              struct cudaExtent extent, unsigned flags)
{
    CUDA_ARRAY3D_DESCRIPTOR shape;
    TRY(describe_array(&shape, format, extent, flags));
    return runtime_result(sim_driver.cuArray3DCreate_v2((CUarray *)array, &shape));
}

cudaError_t cudaMallocArray(cudaArray_t *array, const struct cudaChannelFormatDesc *format,
                            size_t width, size_t height, unsigned flags)
{
    return cudaMalloc3DArray(array, format, (struct cudaExtent){width, height, 0}, flags);
}

cudaError_t cudaMallocMipmappedArray(cudaMipmappedArray_t *array,
                                     const struct cudaChannelFormatDesc *format,
                                     struct cudaExtent extent, unsigned levels, unsigned flags)
{
    CUDA_ARRAY3D_DESCRIPTOR shape;
    TRY(describe_array(&shape, format, extent, flags));
    return runtime_result(
        sim_driver.cuMipmappedArrayCreate((CUmipmappedArray *)array, &shape, levels));
}

cudaError_t cudaFreeArray(cudaArray_t array)
{
    TRY(runtime_make_context());
    return array ? runtime_result(sim_driver.cuArrayDestroy((CUarray)array)) : cudaSuccess;
}

cudaError_t cudaFreeMipmappedArray(cudaMipmappedArray_t array)
{
    TRY(runtime_make_context());
    return array ? runtime_result(sim_driver.cuMipmappedArrayDestroy((CUmipmappedArray)array))
                 : cudaSuccess;
}
