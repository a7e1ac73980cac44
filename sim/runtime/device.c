/* Chooses each thread's device, and retains that device's primary context on first use. */
#include <pthread.h>

#include "runtime.h"
#include "sim_books.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext primaries[SIM_MAX_GPUS];
static _Thread_local int chosen_device;

/* After a reset the context is retained once more, which starts it again. */
static CUresult retain_primary(int device)
{
    unsigned flags;
    int active;
    pthread_mutex_lock(&lock);
    CUresult result = sim_driver.cuDevicePrimaryCtxGetState(device, &flags, &active);
    if (result == CUDA_SUCCESS && !(primaries[device] && active))
        result = sim_driver.cuDevicePrimaryCtxRetain(&primaries[device], device);
    pthread_mutex_unlock(&lock);
    return result;
}

void runtime_release_contexts(void)
{
    for (int device = 0; device < SIM_MAX_GPUS; device++)
        if (primaries[device])
            sim_driver.cuDevicePrimaryCtxRelease(device);
}

static cudaError_t current(CUcontext *context, int *device)
{
    TRY(runtime_start_driver());
    TRY(sim_driver.cuCtxGetCurrent(context));
    *device = chosen_device;
    return *context ? runtime_result(sim_driver.cuCtxGetDevice(device)) : cudaSuccess;
}

static cudaError_t use_primary(int device)
{
    TRY(retain_primary(device));
    return runtime_result(sim_driver.cuCtxSetCurrent(primaries[device]));
}

cudaError_t runtime_make_context(void)
{
    CUcontext context;
    int device;
    TRY(current(&context, &device));
    if (!context)
        return use_primary(device);
    return context == primaries[device] ? runtime_result(retain_primary(device)) : cudaSuccess;
}

cudaError_t cudaGetDevice(int *device)
{
    REQUIRE(device);
    CUcontext context;
    return current(&context, device);
}

cudaError_t cudaSetDevice(int device)
{
    TRY(runtime_start_driver());
#if CUDART_VERSION >= 12000
    TRY(use_primary(device));
#else /* CUDA 11 leaves the context to the first call that needs one */
    TRY(sim_driver.cuDeviceGet(&device, device));
    TRY(sim_driver.cuCtxSetCurrent(primaries[device]));
#endif
    chosen_device = device;
    return cudaSuccess;
}

static cudaError_t reset(void)
{
    CUcontext context;
    int device;
    TRY(current(&context, &device));
    if (context && context != primaries[device])
        return cudaSuccess; /* a context of the program's own is left alone */
    return runtime_result(sim_driver.cuDevicePrimaryCtxReset(device));
}

cudaError_t cudaDeviceReset(void)
{
    return reset();
}

#if CUDART_VERSION < 13000
cudaError_t cudaThreadExit(void)
{
    return reset();
}
#endif

#if CUDART_VERSION >= 12000
cudaError_t cudaInitDevice(int device, unsigned device_flags, unsigned flags)
{
    (void)device_flags, (void)flags;
    TRY(runtime_start_driver());
    return runtime_result(retain_primary(device));
}
#endif

cudaError_t cudaGetDeviceCount(int *count)
{
    REQUIRE(count);
    *count = 0;
    TRY(runtime_start_driver());
    return runtime_result(sim_driver.cuDeviceGetCount(count));
}

FORWARD(cudaDeviceSynchronize, (void), cuCtxSynchronize, ())
