/* What hooks do around a call that allocates, frees or maps. Like every on_* function, these run
 * inside the tracer, and read a result only after success. `out` points to the new address or
 * handle. */
#pragma once

#include "interpose/events/call.h"
#include "vlmtrace_format.h"

void on_alloc(struct call *call, enum vlmt_memory memory, const void *out, size_t size);
void on_pitched(struct call *call, const void *out, const size_t *pitch, size_t width, size_t rows);
void on_free(struct call *call, enum vlmt_space space, uint64_t address);
void on_mapping(struct call *call, enum vlmt_record_type type, uint64_t address, size_t size,
                uint64_t handle);
void on_reserve(struct call *call, size_t size);

/* After every call. Takes back a free that failed, unless `is_too_late` says that the process is
 * too far into its exit for that to be a leak, and records a lack of memory that no hook has. */
void on_return(struct call *call, bool is_too_late);

struct request {
    enum vlmt_memory memory;
    size_t size;
    uint32_t device;
    const void *owner; /* its pool or context */
};

/* Records the allocation, or its failure. */
void on_request(struct call *call, const void *out, struct request request);
/* Records the call's failure, unless an inner hook has. */
void on_failed_request(struct call *call, struct request request);
/* Records a failure, and returns once stderr has had its summary. */
void on_failure(const struct gpu_backend *backend, struct request request, int status,
                uint32_t name, uint32_t stack);
