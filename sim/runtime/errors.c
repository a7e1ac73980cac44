/* The last error, which belongs to one thread of one runtime, and the names of errors. */
#include "runtime.h"

static _Thread_local cudaError_t last_error;

void runtime_set_last_error(cudaError_t error)
{
    last_error = error;
}

cudaError_t cudaPeekAtLastError(void)
{
    return last_error;
}

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

#define NAME(error) \
    case error:     \
        return #error

const char *cudaGetErrorName(cudaError_t error)
{
    switch (error) {
        NAME(cudaSuccess);
        NAME(cudaErrorInvalidValue);
        NAME(cudaErrorMemoryAllocation);
        NAME(cudaErrorInitializationError);
        NAME(cudaErrorCudartUnloading);
        NAME(cudaErrorInsufficientDriver);
        NAME(cudaErrorNoDevice);
        NAME(cudaErrorInvalidDevice);
        NAME(cudaErrorNotSupported);
        NAME(cudaErrorStreamCaptureUnsupported);
        NAME(cudaErrorStreamCaptureInvalidated);
        NAME(cudaErrorStreamCaptureImplicit);
    }
    return "unrecognized error code";
}

const char *cudaGetErrorString(cudaError_t error)
{
    const char *text = NULL;
    if (error == cudaErrorInsufficientDriver || runtime_connect() != cudaSuccess)
        return "CUDA driver version is insufficient for CUDA runtime version";
    sim_driver.cuGetErrorString((CUresult)error, &text);
    return text ? text : "unrecognized error code";
}
