/* Names and describes the errors that the simulated driver returns. */
#include "driver.h"

#define ERROR(name, text)                            \
    {                                                \
        CUDA_ERROR_##name, "CUDA_ERROR_" #name, text \
    }

static const struct error {
    CUresult code;
    const char *name;
    const char *text;
} errors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "initialization error"),
    ERROR(DEINITIALIZED, "driver shutting down"),
    ERROR(NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(OPERATING_SYSTEM, "OS call failed"),
    ERROR(INVALID_HANDLE, "invalid resource handle"),
    ERROR(ILLEGAL_STATE, "the operation cannot be performed in the present state"),
    ERROR(NOT_FOUND, "named symbol not found"),
    ERROR(CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR(HOST_MEMORY_ALREADY_REGISTERED, "the memory range is already mapped"),
    ERROR(HOST_MEMORY_NOT_REGISTERED, "the pointer is not in a registered memory region"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "operation failed due to a previous error during capture"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "the capture was not initiated in this stream"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capturing stream"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "the capture was begun by another thread"),
};

static const struct error *find(CUresult code)
{
    static const struct error unknown;
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (errors[i].code == code)
            return &errors[i];
    return &unknown;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    *name = find(error)->name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    *text = find(error)->text;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
