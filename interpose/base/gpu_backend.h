/* All that the layers below a vendor's hooks may ask of that vendor's libraries. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Called only from a hook, on the program's thread, after the program has used the GPU. */
struct gpu_backend {
    uint32_t (*current_device)(void);
    void *(*current_context)(void);
    /* Records the device's name, UUID and size, the first time. */
    void (*describe)(uint32_t device);
    /* Of the current device. Returns false if there is no answer. */
    bool (*read_free)(size_t *free_bytes, size_t *total_bytes);
    /* Records each pool whose size has changed unseen. */
    void (*refresh_pools)(void);
};

struct gpu_process {
    uint32_t pid;
    uint64_t bytes; /* 0 if unknown */
};

/* A management library, which sees every process. For the sampler's thread only: a call may hang.
 */
struct gpu_monitor {
    const char *name;
    /* Returns NULL, or why the library cannot be used. */
    const char *(*open)(void);
    /* `uuid` is as in the trace. Returns NULL if it does not know the device. */
    void *(*find_device)(const char *uuid);
    /* The same figure as the backend's. */
    bool (*read_free)(void *device, uint64_t *free_bytes);
    /* Returns how many processes use the device, at most `limit`, or -1. */
    int (*read_processes)(void *device, struct gpu_process *processes, int limit);
};
