/* NVIDIA's management library, opened at run time. For the sampler's thread only: a call may hang.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct nvml_process {
    uint32_t pid;
    uint64_t bytes; /* 0 if unknown */
};

/* Returns NULL, or why the library cannot be used. */
const char *nvml_open(void);

/* `uuid` is as in the trace. Returns NULL if NVML does not know it. */
void *nvml_device(const char *uuid);

/* The same figure as CUDA's free memory. */
bool nvml_read_free(void *device, uint64_t *free_bytes);

/* Returns how many processes use the device, at most `limit`, or -1. */
int nvml_read_processes(void *device, struct nvml_process *processes, int limit);
