/* The runtime calls that are one driver call each. Their structures have the driver's layouts. */
#include "runtime.h"

#define ADDRESS(pointer) ((CUdeviceptr)(uintptr_t)(pointer))
#define UNUSED __attribute__((unused))

/* clang-format off */
FORWARD(cudaMemGetInfo, (size_t *free_bytes, size_t *total_bytes),
        cuMemGetInfo_v2, (free_bytes, total_bytes))
FORWARD(cudaFree, (void *pointer), cuMemFree_v2, (ADDRESS(pointer)))
FORWARD(cudaMallocHost, (void **pointer, size_t bytes), cuMemHostAlloc, (pointer, bytes, 0))
FORWARD(cudaHostAlloc, (void **pointer, size_t bytes, unsigned flags),
        cuMemHostAlloc, (pointer, bytes, flags))
FORWARD(cudaFreeHost, (void *pointer), cuMemFreeHost, (pointer))
FORWARD(cudaHostRegister, (void *pointer, size_t bytes, unsigned flags),
        cuMemHostRegister_v2, (pointer, bytes, flags))
FORWARD(cudaHostUnregister, (void *pointer), cuMemHostUnregister, (pointer))
FORWARD(cudaHostGetDevicePointer, (void **on_device, void *pointer, unsigned flags),
        cuMemHostGetDevicePointer_v2, ((CUdeviceptr *)on_device, pointer, flags))
FORWARD(cudaIpcGetMemHandle, (cudaIpcMemHandle_t *handle, void *pointer),
        cuIpcGetMemHandle, ((CUipcMemHandle *)handle, ADDRESS(pointer)))
FORWARD(cudaIpcCloseMemHandle, (void *pointer), cuIpcCloseMemHandle, (ADDRESS(pointer)))

FORWARD(cudaMemcpy, (void *to, const void *from, size_t bytes, UNUSED enum cudaMemcpyKind kind),
        cuMemcpy, (ADDRESS(to), ADDRESS(from), bytes))
FORWARD_STREAM(cudaMemcpyAsync,
               (void *to, const void *from, size_t bytes, UNUSED enum cudaMemcpyKind kind,
                cudaStream_t stream),
               cuMemcpyAsync, (ADDRESS(to), ADDRESS(from), bytes, stream))
FORWARD(cudaMemset, (void *to, int value, size_t bytes), cuMemsetD8_v2, (ADDRESS(to), value, bytes))
FORWARD_STREAM(cudaMemsetAsync, (void *to, int value, size_t bytes, cudaStream_t stream),
               cuMemsetD8Async, (ADDRESS(to), value, bytes, stream))

FORWARD_STREAM(cudaMallocAsync, (void **pointer, size_t bytes, cudaStream_t stream),
               cuMemAllocAsync, ((CUdeviceptr *)pointer, bytes, stream))
FORWARD_STREAM(cudaMallocFromPoolAsync,
               (void **pointer, size_t bytes, cudaMemPool_t pool, cudaStream_t stream),
               cuMemAllocFromPoolAsync, ((CUdeviceptr *)pointer, bytes, pool, stream))
FORWARD_STREAM(cudaFreeAsync, (void *pointer, cudaStream_t stream),
               cuMemFreeAsync, (ADDRESS(pointer), stream))
FORWARD_QUERY(cudaMemPoolCreate, (cudaMemPool_t *pool, const struct cudaMemPoolProps *props),
              cuMemPoolCreate, (pool, (const CUmemPoolProps *)props))
FORWARD_QUERY(cudaMemPoolDestroy, (cudaMemPool_t pool), cuMemPoolDestroy, (pool))
FORWARD_QUERY(cudaMemPoolTrimTo, (cudaMemPool_t pool, size_t keep_bytes),
              cuMemPoolTrimTo, (pool, keep_bytes))
FORWARD_QUERY(cudaMemPoolSetAttribute,
              (cudaMemPool_t pool, enum cudaMemPoolAttr attribute, void *value),
              cuMemPoolSetAttribute, (pool, (CUmemPool_attribute)attribute, value))
FORWARD_QUERY(cudaMemPoolGetAttribute,
              (cudaMemPool_t pool, enum cudaMemPoolAttr attribute, void *value),
              cuMemPoolGetAttribute, (pool, (CUmemPool_attribute)attribute, value))
FORWARD_QUERY(cudaDeviceGetDefaultMemPool, (cudaMemPool_t *pool, int device),
              cuDeviceGetDefaultMemPool, (pool, device))
FORWARD_QUERY(cudaDeviceGetMemPool, (cudaMemPool_t *pool, int device),
              cuDeviceGetMemPool, (pool, device))
FORWARD_QUERY(cudaDeviceSetMemPool, (int device, cudaMemPool_t pool),
              cuDeviceSetMemPool, (device, pool))

FORWARD(cudaStreamCreate, (cudaStream_t *stream), cuStreamCreate, (stream, 0))
FORWARD(cudaStreamCreateWithFlags, (cudaStream_t *stream, unsigned flags),
        cuStreamCreate, (stream, flags))
FORWARD(cudaStreamCreateWithPriority, (cudaStream_t *stream, unsigned flags, int priority),
        cuStreamCreateWithPriority, (stream, flags, priority))
FORWARD(cudaStreamDestroy, (cudaStream_t stream), cuStreamDestroy_v2, (stream))
FORWARD_STREAM(cudaStreamSynchronize, (cudaStream_t stream), cuStreamSynchronize, (stream))
FORWARD_STREAM(cudaStreamQuery, (cudaStream_t stream), cuStreamQuery, (stream))
FORWARD_STREAM(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned flags),
               cuStreamWaitEvent, (stream, event, flags))
FORWARD(cudaEventCreate, (cudaEvent_t *event), cuEventCreate, (event, 0))
FORWARD(cudaEventCreateWithFlags, (cudaEvent_t *event, unsigned flags),
        cuEventCreate, (event, flags))
FORWARD_QUERY(cudaEventDestroy, (cudaEvent_t event), cuEventDestroy_v2, (event))
FORWARD_STREAM(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream),
               cuEventRecord, (event, stream))
FORWARD_QUERY(cudaEventQuery, (cudaEvent_t event), cuEventQuery, (event))
FORWARD_QUERY(cudaEventSynchronize, (cudaEvent_t event), cuEventSynchronize, (event))

FORWARD_STREAM(cudaStreamBeginCapture, (cudaStream_t stream, enum cudaStreamCaptureMode mode),
               cuStreamBeginCapture_v2, (stream, (CUstreamCaptureMode)mode))
FORWARD_STREAM(cudaStreamEndCapture, (cudaStream_t stream, cudaGraph_t *graph),
               cuStreamEndCapture, (stream, graph))
FORWARD_STREAM(cudaStreamIsCapturing, (cudaStream_t stream, enum cudaStreamCaptureStatus *status),
               cuStreamIsCapturing, (stream, (CUstreamCaptureStatus *)status))
FORWARD_QUERY(cudaThreadExchangeStreamCaptureMode, (enum cudaStreamCaptureMode *mode),
              cuThreadExchangeStreamCaptureMode, ((CUstreamCaptureMode *)mode))

FORWARD(cudaGraphCreate, (cudaGraph_t *graph, unsigned flags), cuGraphCreate, (graph, flags))
FORWARD(cudaGraphDestroy, (cudaGraph_t graph), cuGraphDestroy, (graph))
FORWARD(cudaGraphAddMemAllocNode,
        (cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *after, size_t count,
         struct cudaMemAllocNodeParams *params),
        cuGraphAddMemAllocNode, (node, graph, after, count, (CUDA_MEM_ALLOC_NODE_PARAMS *)params))
FORWARD(cudaGraphAddMemFreeNode,
        (cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *after, size_t count,
         void *pointer),
        cuGraphAddMemFreeNode, (node, graph, after, count, ADDRESS(pointer)))
FORWARD(cudaGraphInstantiateWithFlags,
        (cudaGraphExec_t *exec, cudaGraph_t graph, unsigned long long flags),
        cuGraphInstantiateWithFlags, (exec, graph, flags))
#if CUDART_VERSION >= 12000
FORWARD(cudaGraphInstantiate, (cudaGraphExec_t *exec, cudaGraph_t graph, unsigned long long flags),
        cuGraphInstantiateWithFlags, (exec, graph, flags))
#else
FORWARD(cudaGraphInstantiate,
        (cudaGraphExec_t *exec, cudaGraph_t graph, UNUSED cudaGraphNode_t *bad, UNUSED char *log,
         UNUSED size_t log_bytes),
        cuGraphInstantiateWithFlags, (exec, graph, 0))
#endif
FORWARD_STREAM(cudaGraphUpload, (cudaGraphExec_t exec, cudaStream_t stream),
               cuGraphUpload, (exec, stream))
FORWARD_STREAM(cudaGraphLaunch, (cudaGraphExec_t exec, cudaStream_t stream),
               cuGraphLaunch, (exec, stream))
FORWARD(cudaGraphExecDestroy, (cudaGraphExec_t exec), cuGraphExecDestroy, (exec))
FORWARD_QUERY(cudaDeviceGraphMemTrim, (int device), cuDeviceGraphMemTrim, (device))
FORWARD_QUERY(cudaDeviceGetGraphMemAttribute,
              (int device, enum cudaGraphMemAttributeType attribute, void *value),
              cuDeviceGetGraphMemAttribute, (device, (CUgraphMem_attribute)attribute, value))
/* clang-format on */
