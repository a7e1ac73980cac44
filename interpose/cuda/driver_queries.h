/* The driver's functions that the tracer itself calls. tests/abi checks them against NVIDIA's. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* X(base name, export's suffix, its version, parameters) */
#define QUERIES(X)                                                   \
    X(cuCtxGetCurrent, , 4000, (void **))                            \
    X(cuCtxGetDevice, , 2000, (int *))                               \
    X(cuDeviceGetAttribute, , 2000, (int *, int, int))               \
    X(cuDeviceGetCount, , 2000, (int *))                             \
    X(cuDeviceGetName, , 2000, (char *, int, int))                   \
    X(cuDeviceGetUuid, , 9020, (uint8_t *, int))                     \
    X(cuDeviceGetUuid, _v2, 11040, (uint8_t *, int))                 \
    X(cuDeviceTotalMem, _v2, 3020, (size_t *, int))                  \
    X(cuDeviceGetMemPool, , 11020, (void **, int))                   \
    X(cuDeviceGetGraphMemAttribute, , 11040, (int, int, uint64_t *)) \
    X(cuDevicePrimaryCtxGetState, , 7000, (int, unsigned *, int *))  \
    X(cuMemGetInfo, _v2, 3020, (size_t *, size_t *))                 \
    X(cuMemPoolGetAttribute, , 11020, (void *, int, uint64_t *))     \
    X(cuPointerGetAttribute, , 4000, (int *, int, uint64_t))         \
    X(cuStreamGetCtx, , 9020, (void *, void **))                     \
    X(cuStreamIsCapturing, , 10000, (void *, int *))                 \
    X(cuThreadExchangeStreamCaptureMode, , 10010, (int *))
