/* Records the start and end of contexts. An end frees memory with no free call. */
#include "interpose/cuda/on_contexts.h"

#include <stdatomic.h>

#include "interpose/base/at_fork.h"
#include "interpose/base/state.h"
#include "interpose/cuda/cuda_types.h"
#include "interpose/cuda/driver.h"
#include "interpose/events/on_memory.h"
#include "interpose/events/on_readings.h"
#include "interpose/journal/journal.h"
#include "interpose/session/session.h"
#include "interpose/stacks/stacks.h"

/* In a trace the primary context is 0, whatever its handle. */
static struct primary {
    _Atomic(void *) handle;
    _Atomic int references;
    _Atomic bool is_active;
} primaries[VLMT_MAX_DEVICES];

static _Atomic bool has_own_contexts;

void on_context(struct call *call, void *const *out, int ordinal, bool is_primary)
{
    if (ordinal < 0 || ordinal >= VLMT_MAX_DEVICES)
        return;
    uint32_t device = (uint32_t)ordinal;
    /* A runtime call that needed the context knows what was asked for, and records it itself. */
    if (call->status == VLMT_OUT_OF_MEMORY && call_is_outermost(call))
        on_failed_request(call, (struct request){VLMT_UNSIZED, 0, device, NULL});
    if (call->status || !out || !session_start())
        return;

    if (is_primary) {
        primaries[device].handle = *out;
        primaries[device].references++;
        if (atomic_exchange(&primaries[device].is_active, true))
            return;
    } else {
        has_own_contexts = true;
    }
    driver_describe(device);
    JOURNAL(VLMT_CONTEXT, context, is_primary ? 0 : (uintptr_t)*out, device, stacks_of_call());
    readings_take(call->backend, device, true);
}

void on_context_destroy(struct call *call, const void *context)
{
    if (!call->status && context && state_is_tracing())
        JOURNAL(VLMT_CONTEXT_END, context, (uintptr_t)context, 0, 0);
}

void on_reset(struct call *call, int device)
{
    if (call->status || device < 0 || device >= VLMT_MAX_DEVICES || !state_is_tracing() ||
        !call_claim(EFFECT_RESET))
        return;
    primaries[device].is_active = false;
    JOURNAL(VLMT_CONTEXT_END, context, 0, (uint64_t)device, 0);
}

/* The count is a last resort: a reset keeps references, and green contexts hold some unseen. */
void on_release(struct call *call, int device)
{
    if (call->status || device < 0 || device >= VLMT_MAX_DEVICES || !state_is_tracing())
        return;
    int left = --primaries[device].references;
    int is_active = driver_is_primary_active((uint32_t)device);
    if (is_active < 0 ? left == 0 : !is_active)
        on_reset(call, device);
}

void on_set_device(struct call *call, int device)
{
    if (device < 0 || device >= VLMT_MAX_DEVICES)
        return;
    if (!call->status)
        thread.device = (uint8_t)device;
    else if (call->status == VLMT_OUT_OF_MEMORY)
        on_failed_request(call, (struct request){VLMT_UNSIZED, 0, (uint32_t)device, NULL});
}

/* With a context of the program's own current, cudaDeviceReset frees nothing. */
void on_runtime_reset_begin(struct call *call)
{
    call->device = -1;
    if (!state_is_tracing())
        return;
    uint32_t device = driver_device();
    void *context = driver_context();
    if (!has_own_contexts || !context || context == primaries[device].handle)
        call->device = (int)device;
}

void on_runtime_reset(struct call *call)
{
    on_reset(call, call->device);
}

int contexts_device_of_stream(void *stream)
{
    if ((uintptr_t)stream <= CU_PER_THREAD_STREAM)
        return (int)driver_device();
    void *context = driver_stream_context(stream);
    for (int device = 0; context && device < VLMT_MAX_DEVICES; device++)
        if (primaries[device].handle == context)
            return device;
    return -1;
}

AT_FORK_RESET(primaries);
