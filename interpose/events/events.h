/* What each hook does around its call: on_* functions, named in hook_table.h, that turn arguments
 * and results into records. They run inside the tracer, and read a result only after success. */
#pragma once

#include "interpose/events/call.h"
#include "vlmtrace_format.h"

/* on_memory.c. `out` points to the new address or handle. */
void on_alloc(struct call *call, enum vlmt_memory memory, const void *out, size_t size);
void on_pitched(struct call *call, const void *out, const size_t *pitch, size_t width, size_t rows);
void on_free(struct call *call, enum vlmt_space space, uint64_t address);
void on_vmm_create(struct call *call, const void *out, size_t size,
                   const struct cu_properties *where);
void on_mapping(struct call *call, enum vlmt_record_type type, uint64_t address, size_t size,
                uint64_t handle);
void on_reserve(struct call *call, size_t size);

struct request {
    enum vlmt_memory memory;
    size_t size;
    uint32_t device;
    const void *owner; /* its pool or context */
};

/* Records the allocation, or its failure. */
void events_allocation(struct call *call, const void *out, struct request request);
/* Records the call's failure, unless an inner hook has. */
void events_failure(struct call *call, struct request request);
/* Records a failure, and returns once stderr has had its notice. */
void events_record_failure(struct request request, int status, uint32_t name, uint32_t stack);
void events_forget(void);

/* on_arrays.c */
void on_array_2d(struct call *call, const void *out, const struct cu_array_2d *shape);
void on_array_3d(struct call *call, const void *out, const struct cu_array_3d *shape,
                 unsigned levels);
void on_runtime_array(struct call *call, const void *out, const struct cu_channels *item,
                      struct cu_extent size, unsigned levels, unsigned flags);

/* on_readings.c */
void on_query(struct call *call, const size_t *free_bytes, const size_t *total_bytes);
/* Reads free memory if `device` is current: always if `is_urgent`, otherwise now and then. */
void readings_take(uint32_t device, bool is_urgent);
void readings_forget(void);

/* on_pools.c */
void on_pool_alloc(struct call *call, const void *out, size_t size, void *pool, void *stream);
void on_pool_create(struct call *call, void *const *out, const struct cu_properties *where);
void on_device_pool(struct call *call, void *const *out, int device);
void on_pool_trim(struct call *call);
void on_pool_destroy(void *pool);
/* Records each pool whose size has changed, as it does unseen when a stream is synchronised. */
void pools_refresh(void);
void pools_forget(void);

/* on_graphs.c */
void on_capture(struct call *call, void *stream);
void on_capture_end(struct call *call, void *stream);
void on_graph_node(struct call *call, const int *node_type);
void on_graph_launch(struct call *call, void *stream);
void on_graph_trim(struct call *call, int device);
/* Whether an allocation on `stream` went to a graph, which will back it at launch. */
bool graphs_take_allocation(const struct call *call, void *stream);
void graphs_forget(void);

/* on_contexts.c */
void on_context(struct call *call, void *const *out, int device, bool is_primary);
void on_context_destroy(struct call *call, const void *context);
void on_release(struct call *call, int device);
void on_reset(struct call *call, int device);
void on_set_device(struct call *call, int device);
void on_runtime_reset_begin(struct call *call);
void on_runtime_reset(struct call *call);
/* The device that `stream` belongs to, or -1. */
int contexts_device_of_stream(void *stream);
void contexts_forget(void);
