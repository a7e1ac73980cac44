/* NCCL: communicators that hold device buffers. Ranks exchange nothing: a collective leaves each
 * with its own data, repeated where the others' would be. */
#include <dlfcn.h>
#include <sim_cuda.h>

#include "standin.h"

enum {
    NCCL_SUCCESS = 0,
    NCCL_UNHANDLED_CUDA_ERROR = 1,
    NCCL_SYSTEM_ERROR = 2,
    NCCL_INVALID_ARGUMENT = 4,
    NCCL_SPLIT_NOCOLOR = -1,
    PEER_BUFFER_BYTES = 4 << 20, /* the default of NCCL_BUFFSIZE */
};

struct unique_id {
    char bytes[128];
};

struct communicator {
    int count, rank;
    CUdevice device;
    CUdeviceptr buffers;
};

/* Like the real library, this one does not link the driver. */
static void *driver_function(const char *name)
{
    return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
}

#define DRIVER(name, ...)                                                      \
    (((__typeof__(name) *)driver_function(#name))(__VA_ARGS__) == CUDA_SUCCESS \
         ? NCCL_SUCCESS                                                        \
         : NCCL_UNHANDLED_CUDA_ERROR)

ANSWER(ncclGetVersion, int, 22703)

int ncclGetUniqueId(struct unique_id *id)
{
    *id = (struct unique_id){"simulated"};
    return NCCL_SUCCESS;
}

const char *ncclGetErrorString(int result)
{
    return result == NCCL_SUCCESS ? "no error" : "error in the simulated NCCL";
}

const char *ncclGetLastError(void)
{
    return "";
}

/* The real library has a runtime of its own, which takes device 0 if the thread has no context. */
static int current_device(CUdevice *device)
{
    if (DRIVER(cuCtxGetDevice, device) == NCCL_SUCCESS)
        return NCCL_SUCCESS;
    CUcontext context;
    *device = 0;
    int result = DRIVER(cuDevicePrimaryCtxRetain, &context, *device);
    return result == NCCL_SUCCESS ? DRIVER(cuCtxSetCurrent, context) : result;
}

int ncclCommInitRank(struct communicator **made, int count, UNUSED struct unique_id id, int rank)
{
    if (rank < 0 || rank >= count)
        return NCCL_INVALID_ARGUMENT;
    struct communicator *communicator = malloc(sizeof *communicator);
    if (!communicator)
        return NCCL_SYSTEM_ERROR;
    *communicator = (struct communicator){.count = count, .rank = rank};
    int result = current_device(&communicator->device);
    const char *chosen = getenv("NCCL_BUFFSIZE");
    size_t bytes = (size_t)(count - 1) * (chosen ? strtoul(chosen, NULL, 10) : PEER_BUFFER_BYTES);
    if (result == NCCL_SUCCESS && bytes)
        result = DRIVER(cuMemAlloc_v2, &communicator->buffers, bytes);
    if (result == NCCL_SUCCESS)
        *made = communicator;
    else
        free(communicator);
    return result;
}

int ncclCommInitRankConfig(struct communicator **made, int count, struct unique_id id, int rank)
{
    return ncclCommInitRank(made, count, id, rank);
}

/* No rank learns the others' colours, so all are taken to have chosen alike. */
int ncclCommSplit(const struct communicator *parent, int color, UNUSED int key,
                  struct communicator **made)
{
    *made = NULL;
    if (color == NCCL_SPLIT_NOCOLOR)
        return NCCL_SUCCESS;
    return ncclCommInitRank(made, parent->count, (struct unique_id){0}, parent->rank);
}

int ncclCommDestroy(struct communicator *communicator)
{
    if (communicator && communicator->buffers)
        (void)DRIVER(cuMemFree_v2, communicator->buffers);
    free(communicator);
    return NCCL_SUCCESS;
}

int ncclCommAbort(struct communicator *communicator)
{
    return ncclCommDestroy(communicator);
}

#define QUERY(name, value)                                                \
    int name(UNUSED const struct communicator *communicator, int *answer) \
    {                                                                     \
        *answer = value;                                                  \
        return NCCL_SUCCESS;                                              \
    }

QUERY(ncclCommCount, communicator->count)
QUERY(ncclCommUserRank, communicator->rank)
QUERY(ncclCommCuDevice, communicator->device)
QUERY(ncclCommGetAsyncError, NCCL_SUCCESS)

int ncclMemAlloc(CUdeviceptr *address, size_t bytes)
{
    return DRIVER(cuMemAlloc_v2, address, bytes);
}

int ncclMemFree(CUdeviceptr address)
{
    return DRIVER(cuMemFree_v2, address);
}

/* `type` is an ncclDataType_t. */
static size_t bytes_of(size_t count, unsigned type)
{
    static const uint8_t sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
    return count * (type < sizeof sizes ? sizes[type] : 1);
}

int ncclAllReduce(CUdeviceptr from, CUdeviceptr to, size_t count, unsigned type,
                  UNUSED int operation, UNUSED struct communicator *communicator, CUstream stream)
{
    return DRIVER(cuMemcpyAsync, to, from, bytes_of(count, type), stream);
}

int ncclAllGather(CUdeviceptr from, CUdeviceptr to, size_t count, unsigned type,
                  const struct communicator *communicator, CUstream stream)
{
    size_t bytes = bytes_of(count, type);
    int result = NCCL_SUCCESS;
    for (int rank = 0; rank < communicator->count && result == NCCL_SUCCESS; rank++)
        result = DRIVER(cuMemcpyAsync, to + rank * bytes, from, bytes, stream);
    return result;
}
