/* What the simulated runtime's files share. They are compiled once for each CUDART_VERSION. */
#ifndef SIM_RUNTIME_H
#define SIM_RUNTIME_H

#include <stdbool.h>

#include "../common/entry_points.h"

#define DRIVER_FIELD(name, since, export) __typeof__(export) *export;
#define DRIVER_STREAM_FIELDS(name, since, export) __typeof__(export) *export, *export##_ptsz;

/* Filled by runtime_connect. A call newer than CUDART_VERSION stays NULL. */
extern struct driver_table {
    CURRENT_ENTRY_POINTS(DRIVER_FIELD, DRIVER_STREAM_FIELDS)
    SUPERSEDED_ENTRY_POINTS(DRIVER_FIELD, DRIVER_STREAM_FIELDS)
} sim_driver;

/* Each returns its result through runtime_result. Every step includes those before it. */
cudaError_t runtime_connect(void);
cudaError_t runtime_start_driver(void);
cudaError_t runtime_make_context(void);

/* For exit: releases the primary contexts that this runtime has retained. */
void runtime_release_contexts(void);

void runtime_set_last_error(cudaError_t error);

/* Keeps a failure as this thread's last error. The two APIs number their errors alike. */
static inline cudaError_t runtime_result(int result)
{
    if (result != cudaSuccess)
        runtime_set_last_error((cudaError_t)result);
    return (cudaError_t)result;
}

#define TRY(call)                                 \
    do {                                          \
        cudaError_t tried = runtime_result(call); \
        if (tried != cudaSuccess)                 \
            return tried;                         \
    } while (0)

#define REQUIRE(condition) TRY((condition) ? cudaSuccess : cudaErrorInvalidValue)

/* Defines a runtime call that is one driver call, made once the thread has a context. */
#define FORWARD(name, parameters, call, arguments)        \
    cudaError_t name parameters                           \
    {                                                     \
        TRY(runtime_make_context());                      \
        return runtime_result(sim_driver.call arguments); \
    }

/* The same, for a call that needs no context. */
#define FORWARD_QUERY(name, parameters, call, arguments)  \
    cudaError_t name parameters                           \
    {                                                     \
        TRY(runtime_start_driver());                      \
        return runtime_result(sim_driver.call arguments); \
    }

#define FORWARD_STREAM(name, parameters, call, arguments) \
    FORWARD(name, parameters, call, arguments)            \
    FORWARD(name##_ptsz, parameters, call##_ptsz, arguments)

#endif
