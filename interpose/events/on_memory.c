/* Records allocations, frees, mappings and failures. */
#include <string.h>

#include "interpose/base/os.h"
#include "interpose/cuda/driver.h"
#include "interpose/events/events.h"
#include "interpose/facts/process_info.h"
#include "interpose/journal/journal.h"
#include "interpose/sampler/sampler.h"
#include "interpose/session/session.h"
#include "interpose/stacks/stacks.h"
#include "interpose/torch/torch.h"
#include "interpose/writer/writer.h"

/* A program that probes for the largest block may fail thousands of times a second. */
static bool is_time_to_explain(void)
{
    static _Atomic uint64_t shared_debt_us;
    uint64_t debt_us = shared_debt_us;
    bool is_time = os_rate_allows(&debt_us, os_monotonic_us(), 100 * MILLISECOND_US, 2 * SECOND_US);
    shared_debt_us = debt_us;
    return is_time;
}

void events_record_failure(struct request request, int status, uint32_t name, uint32_t stack)
{
    bool is_explained = status == CUDA_OUT_OF_MEMORY && is_time_to_explain();
    driver_describe(request.device);
    if (is_explained) {
        torch_discover();
        process_info_record_name();
        if (request.memory >= VLMT_TORCH || !torch_is_loaded()) /* else PyTorch will try again */
            sampler_catch_up(request.memory == VLMT_UNSIZED && !driver_context());
    }
    if (status == CUDA_OUT_OF_MEMORY)
        readings_take(request.device, true);
    JOURNAL(VLMT_FAILURE, failure, request.size, request.device, stack, request.memory, name,
            (uint64_t)status);
    if (is_explained)
        writer_catch_up(); /* the program's next step may be abort() */
}

void events_failure(struct call *call, struct request request)
{
    /* A program that finds no GPU has not used CUDA. */
    if ((call->status == CUDA_OUT_OF_MEMORY || tracer_is_on()) && call_claim(EFFECT_FAILURE))
        events_record_failure(request, call->status, call_name(), stacks_of_call());
}

void events_allocation(struct call *call, const void *out, struct request request)
{
    if (call->status) {
        events_failure(call, request);
        return;
    }
    uint64_t address = 0;
    if (out)
        memcpy(&address, out, sizeof address);
    bool is_handle = request.memory == VLMT_VMM || request.memory == VLMT_VMM_HOST;
    if ((!address && !is_handle) || !call_claim(EFFECT_ALLOC))
        return;
    driver_describe(request.device);
    JOURNAL(VLMT_ALLOC, alloc, address, request.size, request.device, stacks_of_call(),
            request.memory, call_name(), (uintptr_t)request.owner);
    readings_take(request.device, false);
}

void on_alloc(struct call *call, enum vlmt_memory memory, const void *out, size_t size)
{
    if (call->status || !(thread.effects & EFFECT_ALLOC))
        events_allocation(call, out,
                          (struct request){memory, size, driver_device(), driver_context()});
}

void on_pitched(struct call *call, const void *out, const size_t *pitch, size_t width, size_t rows)
{
    size_t size;
    if (__builtin_mul_overflow(call->status || !pitch ? width : *pitch, rows, &size))
        size = SIZE_MAX;
    on_alloc(call, VLMT_PLAIN, out, size);
}

/* Recorded before the call: another thread can be given the address before this one returns. */
void on_free(struct call *call, enum vlmt_space space, uint64_t address)
{
    if (!tracer_is_on() || (address ? thread.freeing == address : space != VLMT_SPACE_HANDLE))
        return;
    JOURNAL(VLMT_FREE, free, address, space);
    thread.freeing = address;
    call->has_recorded_free = true;
}

/* The thread may have no context, so the device comes from the properties. */
void on_vmm_create(struct call *call, const void *out, size_t size,
                   const struct cu_properties *where)
{
    bool is_on_device = where && where->location_type == CU_LOCATION_DEVICE;
    bool is_valid = !call->status || call->status == CUDA_OUT_OF_MEMORY;
    uint32_t device = driver_valid_device(is_on_device && is_valid ? where->location_id : -1);
    events_allocation(
        call, out, (struct request){is_on_device ? VLMT_VMM : VLMT_VMM_HOST, size, device, NULL});
}

void on_mapping(struct call *call, enum vlmt_record_type type, uint64_t address, size_t size,
                uint64_t handle)
{
    if (!call->status && tracer_is_on())
        JOURNAL(type, map, address, size, handle);
}

void on_reserve(struct call *call, size_t size)
{
    if (call->status)
        events_failure(call, (struct request){VLMT_ADDRESSES, size, driver_device(), NULL});
}

void events_forget(void)
{
    readings_forget();
    pools_forget();
    graphs_forget();
    contexts_forget();
}
