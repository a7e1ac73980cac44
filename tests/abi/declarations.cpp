// Compiles only if the tracer's idea of CUDA agrees with NVIDIA's headers.
#include <cuda.h>
#include <cuda_runtime_api.h>

// The types of older variants, which drivers still hand out, are behind this switch.
#define __CUDA_API_VERSION_INTERNAL
#define CUDA_ARRAY_DESCRIPTOR_v1 void
#define CUDA_ARRAY3D_DESCRIPTOR_v1 void
#define CUDA_MEMCPY2D_v1 void
#define CUDA_MEMCPY3D_v1 void
#define CUdeviceptr_v1 unsigned
#include <cudaTypedefs.h>

#include <type_traits>

#include "interpose/cuda/driver_queries.h"
#include "interpose/cuda/hook_table.h"

// Two parameters are passed alike if they have one size, and are both structures or both not.
// Where both point to a scalar, the tracer reads through the pointer, so those must agree too.
template <class T> constexpr size_t pointee_size()
{
    using Pointee = std::remove_pointer_t<T>;
    if constexpr (std::is_pointer_v<T> && std::is_scalar_v<Pointee>)
        return sizeof(Pointee);
    return 0;
}

template <class Ours, class Theirs> constexpr bool passed_alike()
{
    return sizeof(Ours) == sizeof(Theirs) && std::is_class_v<Ours> == std::is_class_v<Theirs> &&
           (!pointee_size<Ours>() || !pointee_size<Theirs>() ||
            pointee_size<Ours>() == pointee_size<Theirs>());
}

template <class... Ours, class Result, class... Theirs>
constexpr bool called_alike(int (*)(Ours...), Result (*)(Theirs...))
{
    if constexpr (sizeof...(Ours) == sizeof...(Theirs))
        return sizeof(Result) == sizeof(int) && (passed_alike<Ours, Theirs>() && ...);
    return false;
}

// The type of a function that came after this toolkit.
using too_new = struct later *;
template <class Ours> constexpr bool called_alike(Ours, too_new)
{
    return true;
}

#define CHECK(parameters, theirs) \
    static_assert(called_alike((int(*) parameters) nullptr, (theirs) nullptr), #theirs);

#define DRIVER(base, suffix, since, parameters, ...) CHECK(parameters, PFN_##base##_v##since)
#define DRIVER_P(base, suffix, since, parameters, ...) \
    CHECK(parameters, PFN_##base##_v##since) CHECK(parameters, PFN_##base##_v##since##_ptsz)
#define RUNTIME(name, parameters, ...) CHECK(parameters, decltype(&name))
HOOKS(DRIVER, DRIVER_P, RUNTIME, RUNTIME)

#define QUERY(base, suffix, since, parameters) CHECK(parameters, PFN_##base##_v##since)
QUERIES(QUERY)

#define SAME(ours, theirs) static_assert((int)ours == (int)theirs, #ours)
SAME(CU_DEINITIALIZED, CUDA_ERROR_DEINITIALIZED);
SAME(CU_DEINITIALIZED, cudaErrorCudartUnloading);
SAME(CU_CAPTURE_WRONG_THREAD, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
SAME(CU_CAPTURE_WRONG_THREAD, cudaErrorStreamCaptureWrongThread);
SAME(CU_LOOKUP_LEGACY_STREAM, CU_GET_PROC_ADDRESS_LEGACY_STREAM);
SAME(CU_LOOKUP_PER_THREAD_STREAM, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
SAME(CU_LOOKUP_PER_THREAD_STREAM, cudaEnablePerThreadDefaultStream);
SAME(CU_RELAXED_CAPTURE, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME(CU_LOCATION_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE);
SAME(CU_LOCATION_DEVICE, cudaMemLocationTypeDevice);
SAME(CU_ALLOCATION_MANAGED, CU_MEM_ALLOCATION_TYPE_MANAGED);
SAME(CU_POOL_RESERVED_BYTES, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
SAME(CU_GRAPH_RESERVED_BYTES, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT);
SAME(CU_GRAPH_ALLOC_NODE, CU_GRAPH_NODE_TYPE_MEM_ALLOC);
SAME(CU_POINTER_DEVICE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
SAME(CU_DEVICE_INTEGRATED, CU_DEVICE_ATTRIBUTE_INTEGRATED);
SAME(CU_ARRAY_LAYERED, CUDA_ARRAY3D_LAYERED);
SAME(CU_ARRAY_LAYERED, cudaArrayLayered);
SAME(CU_ARRAY_CUBEMAP, CUDA_ARRAY3D_CUBEMAP);
SAME(CU_ARRAY_CUBEMAP, cudaArrayCubemap);
SAME(CU_ARRAY_SPARSE, CUDA_ARRAY3D_SPARSE);
SAME(CU_ARRAY_SPARSE, cudaArraySparse);
SAME(CU_ARRAY_DEFERRED, CUDA_ARRAY3D_DEFERRED_MAPPING);
SAME(CU_ARRAY_DEFERRED, cudaArrayDeferredMapping);

#define PLACED(ours, our_field, theirs, their_field)                                       \
    static_assert(offsetof(ours, our_field) == offsetof(theirs, their_field) &&            \
                      sizeof(ours::our_field) == sizeof(((theirs *)nullptr)->their_field), \
                  #theirs "." #their_field)
PLACED(cu_properties, type, CUmemAllocationProp, type);
PLACED(cu_properties, location_type, CUmemAllocationProp, location.type);
PLACED(cu_properties, location_id, CUmemAllocationProp, location.id);
PLACED(cu_properties, type, CUmemPoolProps, allocType);
PLACED(cu_properties, location_type, CUmemPoolProps, location.type);
PLACED(cu_properties, location_id, CUmemPoolProps, location.id);
PLACED(cu_properties, location_id, cudaMemPoolProps, location.id);
PLACED(cu_array_2d, height, CUDA_ARRAY_DESCRIPTOR, Height);
PLACED(cu_array_2d, format, CUDA_ARRAY_DESCRIPTOR, Format);
PLACED(cu_array_2d, channels, CUDA_ARRAY_DESCRIPTOR, NumChannels);
PLACED(cu_array_3d, depth, CUDA_ARRAY3D_DESCRIPTOR, Depth);
PLACED(cu_array_3d, format, CUDA_ARRAY3D_DESCRIPTOR, Format);
PLACED(cu_array_3d, channels, CUDA_ARRAY3D_DESCRIPTOR, NumChannels);
PLACED(cu_array_3d, flags, CUDA_ARRAY3D_DESCRIPTOR, Flags);
PLACED(cu_channels, w_bits, cudaChannelFormatDesc, w);
PLACED(cu_extent, height, cudaExtent, height);
PLACED(cu_extent, depth, cudaExtent, depth);
PLACED(cu_pitched, address, cudaPitchedPtr, ptr);
PLACED(cu_pitched, pitch, cudaPitchedPtr, pitch);
#if CUDA_VERSION >= 13050
SAME(CU_LOCATION_LOCALITY_DOMAIN, CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN);
static_assert(offsetof(CUmemLocation, localized.deviceId) == offsetof(CUmemLocation, id) &&
              sizeof(CUmemLocation::localized.deviceId) == 1);
#endif
static_assert(offsetof(CUgraphNodeParams, type) == 0, "a node's parameters begin with its type");
