/* The tracer's own questions to the driver.
 *
 * They are asked only from a hook, on the program's thread, after the program has used CUDA. None
 * makes a context, waits for the GPU, or touches the runtime's last error. Those that could break a
 * stream capture are asked in relaxed mode. A function that the driver lacks gives no answer. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The thread's current device. */
uint32_t driver_device(void);
void *driver_context(void);

/* Returns `device` if a trace can name it, and otherwise the current one. */
uint32_t driver_valid_device(int device);

/* Records the device's name, UUID and size, the first time. The first of all starts the sampler. */
void driver_describe(uint32_t device);
bool driver_is_described(int device);

/* Of the current device. */
bool driver_read_memory(size_t *free_bytes, size_t *total_bytes);

/* Resolves what driver_read_pool needs, so that a lock can be held across that. */
void driver_prepare(void);
bool driver_read_pool(void *pool, uint64_t *reserved_bytes);
bool driver_read_graph_memory(uint32_t device, uint64_t *reserved_bytes);

/* These return NULL or -1 if the driver does not say. */
void *driver_current_pool(uint32_t device);
void *driver_stream_context(void *stream);
int driver_pointer_device(uint64_t address);
int driver_is_capturing(void *stream);
int driver_is_primary_active(uint32_t device);
