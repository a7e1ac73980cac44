/* The runtime's kernel, property and copy calls, added to the simulated runtime. */
#include "cudart_structs.h"
#include "standin.h"

#include "../common/card.h"
#include "../runtime/runtime.h"

enum {
    MEMORY_UNREGISTERED = 0,
    MEMORY_MANAGED = 3,
    NO_DEVICE = -2,
};

/* No kernel runs, but a launch makes the context if there is none, as after cuMemCreate alone. */
#define LAUNCH(name)                   \
    cudaError_t name(void)             \
    {                                  \
        return runtime_make_context(); \
    }                                  \
    cudaError_t name##_ptsz(void)      \
    {                                  \
        return runtime_make_context(); \
    }

LAUNCH(cudaLaunchKernelExC)
LAUNCH(cudaLaunchCooperativeKernel)
LAUNCH(__cudaLaunchKernel)

cudaError_t cudaLaunchKernel_ptsz(void)
{
    return runtime_make_context();
}

ANSWER(cudaOccupancyMaxActiveBlocksPerMultiprocessor, int, 2)
ANSWER(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, int, 2)
ANSWER(cudaDeviceCanAccessPeer, int, 0)
ANSWER(cudaEventElapsedTime, float, 1.0F)
MAKE_HANDLE(__cudaGetKernel)

void **__cudaRegisterFatBinary(void)
{
    static void *module;
    return &module;
}

/* CUB wants a version that its code was built for. Every build has 8.0 for the cards of 8.x. */
cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes)
{
    int version = card_capability() / 10 == 8 ? 80 : card_capability();
    *attributes = (struct cudaFuncAttributes){
        .maxThreadsPerBlock = 1024, .numRegs = 32, .ptxVersion = version, .binaryVersion = version};
    return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    if (least)
        *least = 0;
    if (greatest)
        *greatest = -5;
    return cudaSuccess;
}

cudaError_t cudaStreamGetPriority(UNUSED cudaStream_t stream, int *priority)
{
    *priority = 0;
    return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(UNUSED cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count)
{
    *count = nodes ? 0 : 1; /* PyTorch warns of a graph that counts none */
    return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(UNUSED cudaStream_t stream, void (*function)(void *), void *data)
{
    function(data);
    return cudaSuccess;
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream,
                                  void (*function)(cudaStream_t, cudaError_t, void *), void *data)
{
    function(stream, cudaSuccess, data);
    return cudaSuccess;
}

/* clang-format off */
FORWARD_QUERY(cudaDeviceGetAttribute, (int *value, CUdevice_attribute attribute, int device),
              cuDeviceGetAttribute, (value, attribute, device))
FORWARD_QUERY(cudaDeviceGetPCIBusId, (char *id, int length, int device),
              cuDeviceGetPCIBusId, (id, length, device))
FORWARD(cudaEventRecordWithFlags, (cudaEvent_t event, cudaStream_t stream),
        cuEventRecord, (event, stream))
FORWARD(cudaMemcpyPeerAsync,
        (CUdeviceptr to, UNUSED int to_device, CUdeviceptr from, UNUSED int from_device,
         size_t bytes, cudaStream_t stream),
        cuMemcpyAsync, (to, from, bytes, stream))
#if CUDART_VERSION >= 13000
FORWARD(cudaStreamGetCaptureInfo,
        (cudaStream_t stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
         const CUgraphNode **after, const CUgraphEdgeData **edges, size_t *count),
        cuStreamGetCaptureInfo_v3, (stream, status, id, graph, after, edges, count))
#else
FORWARD(cudaStreamGetCaptureInfo_v2,
        (cudaStream_t stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
         const CUgraphNode **after, size_t *count),
        cuStreamGetCaptureInfo_v2, (stream, status, id, graph, after, count))
#define cudaGetDeviceProperties cudaGetDeviceProperties_v2
#endif
/* clang-format on */

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, void *pointer)
{
    TRY(runtime_start_driver());
    __typeof__(cuPointerGetAttribute) *get = sim_driver.cuPointerGetAttribute;
    CUdeviceptr address = (uintptr_t)pointer;
    attributes->type = MEMORY_UNREGISTERED;
    attributes->device = NO_DEVICE;
    attributes->devicePointer = NULL;
    attributes->hostPointer = pointer;
    if (get(&attributes->type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) != CUDA_SUCCESS)
        return cudaSuccess;

    unsigned managed;
    TRY(get(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, address));
    TRY(get(&attributes->device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address));
    attributes->devicePointer = pointer;
    if (managed)
        attributes->type = MEMORY_MANAGED;
    else if (attributes->type == CU_MEMORYTYPE_DEVICE)
        attributes->hostPointer = NULL;
    return cudaSuccess;
}

static int attribute(int device, int number)
{
    int value = 0;
    sim_driver.cuDeviceGetAttribute(&value, (CUdevice_attribute)number, device);
    return value;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
    TRY(runtime_start_driver());
    *properties = (struct cudaDeviceProp){
        .maxThreadsPerBlock = attribute(device, 1),
        .maxThreadsDim = {attribute(device, 2), attribute(device, 3), attribute(device, 4)},
        .maxGridSize = {attribute(device, 5), attribute(device, 6), attribute(device, 7)},
        .sharedMemPerBlock = attribute(device, 8),
        .totalConstMem = attribute(device, 9),
        .warpSize = attribute(device, 10),
        .memPitch = attribute(device, 11),
        .regsPerBlock = attribute(device, 12),
        .textureAlignment = attribute(device, 14),
        .multiProcessorCount = attribute(device, 16),
        .integrated = attribute(device, 18),
        .canMapHostMemory = attribute(device, 19),
        .concurrentKernels = attribute(device, 31),
        .pciBusID = attribute(device, 33),
        .memoryBusWidth = attribute(device, 37),
        .l2CacheSize = attribute(device, 38),
        .maxThreadsPerMultiProcessor = attribute(device, 39),
        .asyncEngineCount = attribute(device, 40),
        .unifiedAddressing = attribute(device, 41),
        .major = attribute(device, 75),
        .minor = attribute(device, 76),
        .streamPrioritiesSupported = attribute(device, 78),
        .sharedMemPerMultiprocessor = attribute(device, 81),
        .regsPerMultiprocessor = attribute(device, 82),
        .managedMemory = attribute(device, 83),
        .cooperativeLaunch = attribute(device, 95),
        .sharedMemPerBlockOptin = attribute(device, 97),
        .maxBlocksPerMultiProcessor = attribute(device, 106),
        .reservedSharedMemPerBlock = attribute(device, 111),
        .hostRegisterSupported = attribute(device, 99),
        .memoryPoolsSupported = attribute(device, 115),
    };
    TRY(sim_driver.cuDeviceGetName(properties->name, sizeof properties->name, device));
    TRY(sim_driver.cuDeviceGetUuid_v2(&properties->uuid, device));
    return runtime_result(sim_driver.cuDeviceTotalMem_v2(&properties->totalGlobalMem, device));
}
