/* Every CUDA function that the tracer hooks. The wrappers, the exports and the look-up tables all
 * come from here.
 *
 *     DRIVER(base name, export's suffix, the version that introduced it, parameters, arguments,
 *            what to do before the call, what to do after it)
 *     RUNTIME(name, parameters, arguments, before, after)
 *
 * The _P forms have a twin, with the suffix _ptsz, for per-thread default streams. `call` is the
 * call in progress. Any call that runs out of memory is recorded, even with nothing to do before or
 * after it. The exports that take 32-bit sizes are left alone. */
#pragma once

#include "interpose/cuda/cuda_types.h"

/* No row is newer than this, so a look-up beyond it may be answered with an unknown signature. */
#define HOOK_NEWEST_VERSION 13050

/* clang-format off */
#define HOOKS(DRIVER, DRIVER_P, RUNTIME, RUNTIME_P)                                                \
    /* Look-ups */                                                                                 \
    DRIVER(cuGetProcAddress, , 11030, (const char *name, void **out, int version, uint64_t flags), \
        (name, out, version, flags), ,                                                             \
        wrap_answer(out, on_lookup(call, name, out, version, flags, false)))                       \
    DRIVER(cuGetProcAddress, _v2, 12000,                                                           \
        (const char *name, void **out, int version, uint64_t flags, int *status),                  \
        (name, out, version, flags, status), ,                                                     \
        wrap_answer(out, on_lookup(call, name, out, version, flags, true)))                        \
    /* CUDA 11 has no fourth parameter, and ignores the register. */                               \
    RUNTIME_P(cudaGetDriverEntryPoint, (const char *name, void **out, uint64_t flags, int *status),\
        (name, out, flags, status), ,                                                              \
        wrap_answer(out, on_runtime_lookup(call, name, out, 0, flags)))                            \
    RUNTIME_P(cudaGetDriverEntryPointByVersion,                                                    \
        (const char *name, void **out, unsigned version, uint64_t flags, int *status),             \
        (name, out, version, flags, status), ,                                                     \
        wrap_answer(out, on_runtime_lookup(call, name, out, (int)version, flags)))                 \
                                                                                                   \
    /* Plain, pitched and managed memory */                                                        \
    DRIVER(cuMemAlloc, _v2, 3020, (void *out, size_t size), (out, size), ,                         \
        on_alloc(call, VLMT_PLAIN, out, size))                                                     \
    DRIVER(cuMemAllocPitch, _v2, 3020,                                                             \
        (void *out, size_t *pitch, size_t width, size_t height, unsigned item),                    \
        (out, pitch, width, height, item), , on_pitched(call, out, pitch, width, height))          \
    DRIVER(cuMemAllocManaged, , 6000, (void *out, size_t size, unsigned flags),                    \
        (out, size, flags), , on_alloc(call, VLMT_MANAGED, out, size))                             \
    DRIVER(cuMemFree, _v2, 3020, (uint64_t address), (address),                                    \
        on_free(call, VLMT_SPACE_DEVICE, address), )                                               \
    DRIVER(cuMemGetInfo, _v2, 3020, (size_t *available, size_t *total), (available, total), ,      \
        on_query(call, available, total))                                                          \
    RUNTIME(cudaMalloc, (void *out, size_t size), (out, size), ,                                   \
        on_alloc(call, VLMT_PLAIN, out, size))                                                     \
    RUNTIME(cudaMallocPitch, (void *out, size_t *pitch, size_t width, size_t height),              \
        (out, pitch, width, height), , on_pitched(call, out, pitch, width, height))                \
    RUNTIME(cudaMalloc3D, (struct cu_pitched *out, struct cu_extent size), (out, size), ,          \
        on_pitched(call, out, out ? &out->pitch : NULL, size.width, size.height * size.depth))     \
    RUNTIME(cudaMallocManaged, (void *out, size_t size, unsigned flags), (out, size, flags), ,     \
        on_alloc(call, VLMT_MANAGED, out, size))                                                   \
    RUNTIME(cudaFree, (void *address), (address),                                                  \
        on_free(call, VLMT_SPACE_DEVICE, (uintptr_t)address), )                                    \
    RUNTIME(cudaMemGetInfo, (size_t *available, size_t *total), (available, total), ,              \
        on_query(call, available, total))                                                          \
                                                                                                   \
    /* Arrays */                                                                                   \
    DRIVER(cuArrayCreate, _v2, 3020, (void *out, const struct cu_array_2d *shape), (out, shape), , \
        on_array_2d(call, out, shape))                                                             \
    DRIVER(cuArray3DCreate, _v2, 3020, (void *out, const struct cu_array_3d *shape),               \
        (out, shape), , on_array_3d(call, out, shape, 1))                                          \
    DRIVER(cuMipmappedArrayCreate, , 5000,                                                         \
        (void *out, const struct cu_array_3d *shape, unsigned levels), (out, shape, levels), ,     \
        on_array_3d(call, out, shape, levels))                                                     \
    DRIVER(cuArrayDestroy, , 2000, (void *array), (array),                                         \
        on_free(call, VLMT_SPACE_ARRAY, (uintptr_t)array), )                                       \
    DRIVER(cuMipmappedArrayDestroy, , 5000, (void *array), (array),                                \
        on_free(call, VLMT_SPACE_ARRAY, (uintptr_t)array), )                                       \
    RUNTIME(cudaMallocArray,                                                                       \
        (void *out, const struct cu_channels *item, size_t width, size_t height, unsigned flags),  \
        (out, item, width, height, flags), ,                                                       \
        on_runtime_array(call, out, item, (struct cu_extent){width, height, 0}, 1, flags))         \
    RUNTIME(cudaMalloc3DArray,                                                                     \
        (void *out, const struct cu_channels *item, struct cu_extent size, unsigned flags),        \
        (out, item, size, flags), , on_runtime_array(call, out, item, size, 1, flags))             \
    RUNTIME(cudaMallocMipmappedArray,                                                              \
        (void *out, const struct cu_channels *item, struct cu_extent size, unsigned levels,        \
         unsigned flags),                                                                          \
        (out, item, size, levels, flags), , on_runtime_array(call, out, item, size, levels, flags))\
    RUNTIME(cudaFreeArray, (void *array), (array),                                                 \
        on_free(call, VLMT_SPACE_ARRAY, (uintptr_t)array), )                                       \
    RUNTIME(cudaFreeMipmappedArray, (void *array), (array),                                        \
        on_free(call, VLMT_SPACE_ARRAY, (uintptr_t)array), )                                       \
                                                                                                   \
    /* Pinned host memory */                                                                       \
    DRIVER(cuMemAllocHost, _v2, 3020, (void *out, size_t size), (out, size), ,                     \
        on_alloc(call, VLMT_PINNED, out, size))                                                    \
    DRIVER(cuMemHostAlloc, , 2020, (void *out, size_t size, unsigned flags), (out, size, flags), , \
        on_alloc(call, VLMT_PINNED, out, size))                                                    \
    DRIVER(cuMemFreeHost, , 2000, (void *address), (address),                                      \
        on_free(call, VLMT_SPACE_HOST, (uintptr_t)address), )                                      \
    DRIVER(cuMemHostRegister, , 4000, (void *address, size_t size, unsigned flags),                \
        (address, size, flags), , on_alloc(call, VLMT_REGISTERED, &address, size))                 \
    DRIVER(cuMemHostRegister, _v2, 6050, (void *address, size_t size, unsigned flags),             \
        (address, size, flags), , on_alloc(call, VLMT_REGISTERED, &address, size))                 \
    DRIVER(cuMemHostUnregister, , 4000, (void *address), (address),                                \
        on_free(call, VLMT_SPACE_HOST, (uintptr_t)address), )                                      \
    RUNTIME(cudaMallocHost, (void *out, size_t size), (out, size), ,                               \
        on_alloc(call, VLMT_PINNED, out, size))                                                    \
    RUNTIME(cudaHostAlloc, (void *out, size_t size, unsigned flags), (out, size, flags), ,         \
        on_alloc(call, VLMT_PINNED, out, size))                                                    \
    RUNTIME(cudaFreeHost, (void *address), (address),                                              \
        on_free(call, VLMT_SPACE_HOST, (uintptr_t)address), )                                      \
    RUNTIME(cudaHostRegister, (void *address, size_t size, unsigned flags),                        \
        (address, size, flags), , on_alloc(call, VLMT_REGISTERED, &address, size))                 \
    RUNTIME(cudaHostUnregister, (void *address), (address),                                        \
        on_free(call, VLMT_SPACE_HOST, (uintptr_t)address), )                                      \
                                                                                                   \
    /* Stream-ordered memory and its pools */                                                      \
    DRIVER_P(cuMemAllocAsync, , 11020, (void *out, size_t size, void *stream),                     \
        (out, size, stream), , on_pool_alloc(call, out, size, NULL, stream))                       \
    DRIVER_P(cuMemAllocFromPoolAsync, , 11020, (void *out, size_t size, void *pool, void *stream), \
        (out, size, pool, stream), , on_pool_alloc(call, out, size, pool, stream))                 \
    DRIVER_P(cuMemFreeAsync, , 11020, (uint64_t address, void *stream), (address, stream),         \
        on_free(call, VLMT_SPACE_DEVICE, address), )                                               \
    DRIVER(cuMemPoolCreate, , 11020, (void **out, const struct cu_properties *where),              \
        (out, where), , on_pool_create(call, out, where))                                          \
    DRIVER(cuDeviceGetDefaultMemPool, , 11020, (void **out, int device), (out, device), ,          \
        on_device_pool(call, out, device))                                                         \
    DRIVER(cuDeviceGetMemPool, , 11020, (void **out, int device), (out, device), ,                 \
        on_device_pool(call, out, device))                                                         \
    DRIVER(cuMemPoolTrimTo, , 11020, (void *pool, size_t keep), (pool, keep), , on_pool_trim(call))\
    DRIVER(cuMemPoolDestroy, , 11020, (void *pool), (pool), on_pool_destroy(pool), )               \
    RUNTIME_P(cudaMallocAsync, (void *out, size_t size, void *stream), (out, size, stream), ,      \
        on_pool_alloc(call, out, size, NULL, stream))                                              \
    RUNTIME_P(cudaMallocFromPoolAsync, (void *out, size_t size, void *pool, void *stream),         \
        (out, size, pool, stream), , on_pool_alloc(call, out, size, pool, stream))                 \
    RUNTIME_P(cudaFreeAsync, (void *address, void *stream), (address, stream),                     \
        on_free(call, VLMT_SPACE_DEVICE, (uintptr_t)address), )                                    \
    RUNTIME(cudaMemPoolCreate, (void **out, const struct cu_properties *where), (out, where), ,    \
        on_pool_create(call, out, where))                                                          \
    RUNTIME(cudaMemPoolDestroy, (void *pool), (pool), on_pool_destroy(pool), )                     \
                                                                                                   \
    /* Virtual memory management */                                                                \
    DRIVER(cuMemAddressReserve, , 10020,                                                           \
        (void *out, size_t size, size_t alignment, uint64_t hint, uint64_t flags),                 \
        (out, size, alignment, hint, flags), , on_reserve(call, size))                             \
    DRIVER(cuMemCreate, , 10020,                                                                   \
        (void *out, size_t size, const struct cu_properties *where, uint64_t flags),               \
        (out, size, where, flags), , on_vmm_create(call, out, size, where))                        \
    DRIVER(cuMemRelease, , 10020, (uint64_t handle), (handle),                                     \
        on_free(call, VLMT_SPACE_HANDLE, handle), )                                                \
    DRIVER(cuMemMap, , 10020,                                                                      \
        (uint64_t address, size_t size, size_t offset, uint64_t handle, uint64_t flags),           \
        (address, size, offset, handle, flags), ,                                                  \
        on_mapping(call, VLMT_MAP, address, size, handle))                                         \
    DRIVER(cuMemUnmap, , 10020, (uint64_t address, size_t size), (address, size), ,                \
        on_mapping(call, VLMT_UNMAP, address, size, 0))                                            \
    DRIVER(cuMemRetainAllocationHandle, , 11000, (uint64_t *out, void *address), (out, address), , \
        on_mapping(call, VLMT_RETAIN, (uintptr_t)address, 0, call->status ? 0 : *out))             \
    DRIVER(cuMemSetAccess, , 10020, (uint64_t address, size_t size, const void *who, size_t count),\
        (address, size, who, count), , )                                                           \
                                                                                                   \
    /* Stream capture and graphs */                                                                \
    DRIVER_P(cuStreamBeginCapture, , 10000, (void *stream), (stream), , on_capture(call, stream))  \
    DRIVER_P(cuStreamBeginCapture, _v2, 10010, (void *stream, int mode), (stream, mode), ,         \
        on_capture(call, stream))                                                                  \
    DRIVER_P(cuStreamBeginCaptureToGraph, , 12030,                                                 \
        (void *stream, void *graph, const void *after, const void *edges, size_t count, int mode), \
        (stream, graph, after, edges, count, mode), , on_capture(call, stream))                    \
    DRIVER_P(cuStreamBeginRecaptureToGraph, , 13030,                                               \
        (void *stream, int mode, void *graph, void *on_mismatch, void *data),                      \
        (stream, mode, graph, on_mismatch, data), , on_capture(call, stream))                      \
    DRIVER_P(cuStreamEndCapture, , 10000, (void *stream, void *out), (stream, out), ,              \
        on_capture_end(call, stream))                                                              \
    DRIVER(cuGraphAddMemAllocNode, , 11040,                                                        \
        (void *out, void *graph, const void *after, size_t count, void *node),                     \
        (out, graph, after, count, node), , on_graph_node(call, NULL))                             \
    DRIVER(cuGraphAddNode, , 12020,                                                                \
        (void *out, void *graph, const void *after, size_t count, int *node),                      \
        (out, graph, after, count, node), , on_graph_node(call, node))                             \
    DRIVER(cuGraphAddNode, _v2, 12030,                                                             \
        (void *out, void *graph, const void *after, const void *edges, size_t count, int *node),   \
        (out, graph, after, edges, count, node), , on_graph_node(call, node))                      \
    DRIVER(cuGraphAddNode, _v3, 13040,                                                             \
        (void *out, void *graph, const void *after, const void *edges, size_t count, int *node),   \
        (out, graph, after, edges, count, node), , on_graph_node(call, node))                      \
    DRIVER(cuGraphInstantiateWithFlags, , 11040, (void *out, void *graph, uint64_t flags),         \
        (out, graph, flags), , )                                                                   \
    DRIVER_P(cuGraphInstantiateWithParams, , 12000, (void *out, void *graph, void *options),       \
        (out, graph, options), , )                                                                 \
    DRIVER_P(cuGraphUpload, , 11010, (void *graph, void *stream), (graph, stream), ,               \
        on_graph_launch(call, stream))                                                             \
    DRIVER_P(cuGraphLaunch, , 10000, (void *graph, void *stream), (graph, stream), ,               \
        on_graph_launch(call, stream))                                                             \
    DRIVER(cuDeviceGraphMemTrim, , 11040, (int device), (device), , on_graph_trim(call, device))   \
    RUNTIME_P(cudaStreamBeginCapture, (void *stream, int mode), (stream, mode), ,                  \
        on_capture(call, stream))                                                                  \
    RUNTIME_P(cudaStreamEndCapture, (void *stream, void *out), (stream, out), ,                    \
        on_capture_end(call, stream))                                                              \
    RUNTIME_P(cudaGraphLaunch, (void *graph, void *stream), (graph, stream), , )                   \
                                                                                                   \
    /* Contexts */                                                                                 \
    DRIVER(cuCtxCreate, _v2, 3020, (void **out, unsigned flags, int device), (out, flags, device), \
        , on_context(call, out, device, false))                                                    \
    DRIVER(cuCtxCreate, _v3, 11040,                                                                \
        (void **out, void *affinity, int count, unsigned flags, int device),                       \
        (out, affinity, count, flags, device), , on_context(call, out, device, false))             \
    DRIVER(cuCtxCreate, _v4, 12050, (void **out, void *options, unsigned flags, int device),       \
        (out, options, flags, device), , on_context(call, out, device, false))                     \
    DRIVER(cuCtxDestroy, , 2000, (void *context), (context), , on_context_destroy(call, context))  \
    DRIVER(cuCtxDestroy, _v2, 4000, (void *context), (context), ,                                  \
        on_context_destroy(call, context))                                                         \
    DRIVER(cuDevicePrimaryCtxRetain, , 7000, (void **out, int device), (out, device), ,            \
        on_context(call, out, device, true))                                                       \
    DRIVER(cuDevicePrimaryCtxRelease, , 7000, (int device), (device), , on_release(call, device))  \
    DRIVER(cuDevicePrimaryCtxRelease, _v2, 11000, (int device), (device), ,                        \
        on_release(call, device))                                                                  \
    DRIVER(cuDevicePrimaryCtxReset, , 7000, (int device), (device), , on_reset(call, device))      \
    DRIVER(cuDevicePrimaryCtxReset, _v2, 11000, (int device), (device), , on_reset(call, device))  \
    RUNTIME(cudaSetDevice, (int device), (device), , on_set_device(call, device))                  \
    RUNTIME(cudaDeviceReset, (void), (), on_runtime_reset_begin(call), on_runtime_reset(call))     \
                                                                                                   \
    /* Calls that take memory of no stated size, and matter only when they fail */                 \
    DRIVER(cuCtxSetLimit, , 3010, (int limit, size_t value), (limit, value), , )                   \
    DRIVER(cuModuleLoad, , 2000, (void *out, const char *path), (out, path), , )                   \
    DRIVER(cuModuleLoadData, , 2000, (void *out, const void *image), (out, image), , )             \
    DRIVER(cuModuleLoadFatBinary, , 2000, (void *out, const void *image), (out, image), , )        \
    DRIVER(cuModuleLoadDataEx, , 2010,                                                             \
        (void *out, const void *image, unsigned count, void *options, void *values),               \
        (out, image, count, options, values), , )                                                  \
    DRIVER(cuLibraryLoadData, , 12000,                                                             \
        (void *out, const void *image, void *a, void *b, unsigned n, void *c, void *d, unsigned m),\
        (out, image, a, b, n, c, d, m), , )                                                        \
    DRIVER(cuLibraryGetModule, , 12000, (void *out, void *library), (out, library), , )
/* clang-format on */
