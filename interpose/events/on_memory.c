/* Records allocations, frees, mappings and failures. */
#include "interpose/events/on_memory.h"

#include <string.h>

#include "interpose/base/os.h"
#include "interpose/base/state.h"
#include "interpose/events/on_readings.h"
#include "interpose/facts/process_info.h"
#include "interpose/journal/journal.h"
#include "interpose/observe/observe.h"
#include "interpose/sampler/sampler.h"
#include "interpose/stacks/stacks.h"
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

void on_failure(const struct gpu_backend *backend, struct request request, int status,
                uint32_t name, uint32_t stack)
{
    bool is_explained = status == VLMT_OUT_OF_MEMORY && is_time_to_explain();
    backend->describe(request.device);
    if (is_explained) {
        void (*look_for_torch)(void) = state_look_for_torch;
        if (look_for_torch)
            look_for_torch();
        process_info_record_name();
        if (request.memory >= VLMT_TORCH || !state_has_torch) { /* else PyTorch will try again */
            observe_settings();
            sampler_catch_up(request.memory == VLMT_UNSIZED && !backend->current_context());
        }
    }
    if (status == VLMT_OUT_OF_MEMORY)
        readings_take(backend, request.device, true);
    JOURNAL(VLMT_FAILURE, failure, request.size, request.device, stack, request.memory, name,
            (uint64_t)status);
    if (is_explained)
        writer_catch_up(); /* the program's next step may be abort() */
}

void on_failed_request(struct call *call, struct request request)
{
    /* A program that finds no GPU has not used CUDA. */
    if ((call->status == VLMT_OUT_OF_MEMORY || state_is_tracing()) && call_claim(EFFECT_FAILURE))
        on_failure(call->backend, request, call->status, call_name(), stacks_of_call());
}

void on_request(struct call *call, const void *out, struct request request)
{
    if (call->status) {
        on_failed_request(call, request);
        return;
    }
    uint64_t address = 0;
    if (out)
        memcpy(&address, out, sizeof address);
    bool is_handle = request.memory == VLMT_VMM || request.memory == VLMT_VMM_HOST;
    if ((!address && !is_handle) || !call_claim(EFFECT_ALLOC))
        return;
    call->backend->describe(request.device);
    JOURNAL(VLMT_ALLOC, alloc, address, request.size, request.device, stacks_of_call(),
            request.memory, call_name(), (uintptr_t)request.owner);
    readings_take(call->backend, request.device, false);
}

void on_alloc(struct call *call, enum vlmt_memory memory, const void *out, size_t size)
{
    if (call->status || !(thread.effects & EFFECT_ALLOC))
        on_request(call, out,
                   (struct request){memory, size, call->backend->current_device(),
                                    call->backend->current_context()});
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
    if (!state_is_tracing() || (address ? thread.freeing == address : space != VLMT_SPACE_HANDLE))
        return;
    JOURNAL(VLMT_FREE, free, address, space);
    thread.freeing = address;
    call->has_recorded_free = true;
}

void on_mapping(struct call *call, enum vlmt_record_type type, uint64_t address, size_t size,
                uint64_t handle)
{
    if (!call->status && state_is_tracing())
        JOURNAL(type, map, address, size, handle);
}

void on_reserve(struct call *call, size_t size)
{
    if (call->status)
        on_failed_request(
            call, (struct request){VLMT_ADDRESSES, size, call->backend->current_device(), NULL});
}

void on_return(struct call *call, bool is_too_late)
{
    if (call->has_recorded_free && call->status && !is_too_late)
        journal_append(&(struct record){.type = VLMT_FREE_FAILED});
    if (call->has_recorded_free)
        thread.freeing = 0;
    if (call->status == VLMT_OUT_OF_MEMORY && call_is_outermost(call))
        on_failed_request(call,
                          (struct request){VLMT_UNSIZED, 0, call->backend->current_device(), NULL});
}
