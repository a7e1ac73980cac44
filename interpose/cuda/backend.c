/* The table of CUDA's answers. */
#include "interpose/cuda/backend.h"

#include "interpose/cuda/driver.h"
#include "interpose/cuda/on_pools.h"

const struct gpu_backend cuda_backend = {
    .current_device = driver_device,
    .current_context = driver_context,
    .describe = driver_describe,
    .read_free = driver_read_memory,
    .refresh_pools = pools_refresh,
};
