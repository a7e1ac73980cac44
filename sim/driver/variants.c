/* The exports that are another spelling of a call: per-thread forms and superseded versions. */
#include "driver.h"
#include "recent.h"

#define VARIANT(name, parameters, result) \
    CUresult name parameters              \
    {                                     \
        return result;                    \
    }

/* In a _ptsz call, stream 0 is the thread's own default stream. */
#define PER_THREAD(name, parameters, arguments)          \
    CUresult name##_ptsz parameters                      \
    {                                                    \
        stream = stream ? stream : CU_STREAM_PER_THREAD; \
        return name arguments;                           \
    }

/* clang-format off */
PER_THREAD(cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
           (to, from, bytes, stream))
PER_THREAD(cuMemsetD8Async, (CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream),
           (to, value, bytes, stream))
PER_THREAD(cuMemAllocAsync, (CUdeviceptr *address, size_t bytes, CUstream stream),
           (address, bytes, stream))
PER_THREAD(cuMemAllocFromPoolAsync,
           (CUdeviceptr *address, size_t bytes, CUmemoryPool pool, CUstream stream),
           (address, bytes, pool, stream))
PER_THREAD(cuMemFreeAsync, (CUdeviceptr address, CUstream stream), (address, stream))
PER_THREAD(cuStreamSynchronize, (CUstream stream), (stream))
PER_THREAD(cuStreamQuery, (CUstream stream), (stream))
PER_THREAD(cuStreamGetCtx, (CUstream stream, CUcontext *context), (stream, context))
PER_THREAD(cuStreamGetCtx_v2, (CUstream stream, CUcontext *context, CUgreenCtx *green),
           (stream, context, green))
PER_THREAD(cuStreamGetDevice, (CUstream stream, CUdevice *device), (stream, device))
PER_THREAD(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags),
           (stream, event, flags))
PER_THREAD(cuEventRecord, (CUevent event, CUstream stream), (event, stream))
PER_THREAD(cuStreamBeginCapture, (CUstream stream), (stream))
PER_THREAD(cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode), (stream, mode))
PER_THREAD(cuStreamBeginRecaptureToGraph,
           (CUstream stream, CUstreamCaptureMode mode, CUgraph graph, void *on_mismatch, void *data),
           (stream, mode, graph, on_mismatch, data))
PER_THREAD(cuStreamBeginCaptureToGraph,
           (CUstream stream, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *edges,
            size_t count, CUstreamCaptureMode mode),
           (stream, graph, after, edges, count, mode))
PER_THREAD(cuStreamEndCapture, (CUstream stream, CUgraph *graph), (stream, graph))
PER_THREAD(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status), (stream, status))
PER_THREAD(cuStreamGetCaptureInfo, (CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id),
           (stream, status, id))
PER_THREAD(cuStreamGetCaptureInfo_v2,
           (CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
            const CUgraphNode **after, size_t *count),
           (stream, status, id, graph, after, count))
PER_THREAD(cuStreamGetCaptureInfo_v3,
           (CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
            const CUgraphNode **after, const CUgraphEdgeData **edges, size_t *count),
           (stream, status, id, graph, after, edges, count))
PER_THREAD(cuGraphUpload, (CUgraphExec exec, CUstream stream), (exec, stream))
PER_THREAD(cuGraphLaunch, (CUgraphExec exec, CUstream stream), (exec, stream))
VARIANT(cuGraphInstantiateWithParams_ptsz,
        (CUgraphExec *exec, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *params),
        cuGraphInstantiateWithParams(exec, graph, params))

VARIANT(cuGetProcAddress, (const char *name, void **function, int version, cuuint64_t flags),
        cuGetProcAddress_v2(name, function, version, flags, NULL))
VARIANT(cuDeviceGetUuid, (CUuuid *uuid, CUdevice device), cuDeviceGetUuid_v2(uuid, device))
VARIANT(cuCtxCreate, (CUcontext *context, unsigned flags, CUdevice device),
        cuCtxCreate_v2(context, flags, device))
VARIANT(cuCtxDestroy, (CUcontext context), cuCtxDestroy_v2(context))
VARIANT(cuDevicePrimaryCtxRelease, (CUdevice device), cuDevicePrimaryCtxRelease_v2(device))
VARIANT(cuDevicePrimaryCtxReset, (CUdevice device), cuDevicePrimaryCtxReset_v2(device))
VARIANT(cuMemHostRegister, (void *pointer, size_t bytes, unsigned flags),
        cuMemHostRegister_v2(pointer, bytes, flags))
VARIANT(cuIpcOpenMemHandle, (CUdeviceptr *address, CUipcMemHandle handle, unsigned flags),
        cuIpcOpenMemHandle_v2(address, handle, flags))
VARIANT(cuStreamBeginCapture, (CUstream stream),
        cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL))
VARIANT(cuStreamGetCaptureInfo, (CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id),
        cuStreamGetCaptureInfo_v2(stream, status, id, NULL, NULL, NULL))
VARIANT(cuGraphAddNode,
        (CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
         CUgraphNodeParams *params),
        cuGraphAddNode_v2(node, graph, after, NULL, count, params))
VARIANT(cuGraphAddNode_v3,
        (CUgraphNode *node, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *edges,
         size_t count, CUgraphNodeParams *params),
        cuGraphAddNode_v2(node, graph, after, edges, count, params))
VARIANT(cuGraphInstantiate,
        (CUgraphExec *exec, CUgraph graph, CUgraphNode *bad, char *log, size_t log_bytes),
        cuGraphInstantiate_v2(exec, graph, bad, log, log_bytes))
/* clang-format on */

CUresult cuGraphInstantiate_v2(CUgraphExec *exec, CUgraph graph, CUgraphNode *bad, char *log,
                               size_t log_bytes)
{
    (void)bad, (void)log, (void)log_bytes;
    return cuGraphInstantiateWithFlags(exec, graph, 0);
}

CUresult cuDeviceTotalMem(unsigned *bytes, CUdevice device)
{
    size_t total;
    REQUIRE(bytes, INVALID_VALUE);
    TRY(cuDeviceTotalMem_v2(&total, device));
    *bytes = total < UINT32_MAX ? total : UINT32_MAX;
    return CUDA_SUCCESS;
}

/* The 32-bit memory calls refuse a 64-bit context, as NVIDIA's do. */

CUresult cuMemGetInfo(unsigned *free_bytes, unsigned *total_bytes)
{
    (void)free_bytes, (void)total_bytes;
    return CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuMemAlloc(unsigned *address, unsigned bytes)
{
    (void)address, (void)bytes;
    return CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuMemAllocPitch(unsigned *address, unsigned *pitch, unsigned width, unsigned height,
                         unsigned element_bytes)
{
    (void)address, (void)pitch, (void)width, (void)height, (void)element_bytes;
    return CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuMemFree(unsigned address)
{
    (void)address;
    return CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuMemAllocHost(void **pointer, unsigned bytes)
{
    (void)pointer, (void)bytes;
    return CUDA_ERROR_INVALID_CONTEXT;
}
