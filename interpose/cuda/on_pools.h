/* What the hooks for stream-ordered and virtual memory do: both say where the memory lies. */
#pragma once

#include "interpose/cuda/cuda_types.h"
#include "interpose/events/call.h"

void on_vmm_create(struct call *call, const void *out, size_t size,
                   const struct cu_properties *where);

void on_pool_alloc(struct call *call, const void *out, size_t size, void *pool, void *stream);
void on_pool_create(struct call *call, void *const *out, const struct cu_properties *where);
void on_device_pool(struct call *call, void *const *out, int device);
void on_pool_trim(struct call *call);
void on_pool_destroy(void *pool);

/* Records each pool whose size has changed, as it does unseen when a stream is synchronised. */
void pools_refresh(void);
