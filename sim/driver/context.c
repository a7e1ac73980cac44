/* Creates and destroys contexts, primary or not, and keeps each thread's stack of them. */
#include "../common/card.h"
#include "driver.h"

enum {
    STACK_DEPTH = 64
};

static CUcontext primaries[SIM_MAX_GPUS];
static _Thread_local CUcontext stack[STACK_DEPTH];
static _Thread_local int depth;

static CUcontext top(void)
{
    return depth ? stack[depth - 1] : NULL;
}

static CUresult activate(CUcontext context)
{
    static unsigned long long last_id;
    int gpu = device_gpu(context->device);
    REQUIRE(ledger_take(gpu, card_context_bytes()), OUT_OF_MEMORY);
    context->own_bytes = card_context_bytes();
    ledger_count_contexts(gpu, 1);
    context->active = true;
    context->id = ++last_id;
    return CUDA_SUCCESS;
}

/* The object stays, as other threads may have it current. */
static void deactivate(CUcontext context)
{
    if (!context->active)
        return;
    memory_free_context(context);
    arrays_free_context(context);
    ledger_give_back(device_gpu(context->device), context->own_bytes);
    ledger_count_contexts(device_gpu(context->device), -1);
    context->active = false;
}

static CUresult given_or_current(CUcontext *context)
{
    if (!*context)
        *context = top();
    REQUIRE(handle_is(*context, HANDLE_CONTEXT), INVALID_CONTEXT);
    return CUDA_SUCCESS;
}

CUresult context_current(CUcontext *context)
{
    *context = top();
    REQUIRE(*context, INVALID_CONTEXT);
    REQUIRE((*context)->active, CONTEXT_IS_DESTROYED);
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    (void)flags;
    ENTER();
    REQUIRE(context && depth < STACK_DEPTH, INVALID_VALUE);
    TRY(device_check(device));
    struct CUctx_st made = {.device = device};
    TRY(activate(&made));
    *context = handle_new(HANDLE_CONTEXT, sizeof made);
    **context = made;
    return cuCtxPushCurrent_v2(*context);
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinity, int count,
                        unsigned flags, CUdevice device)
{
    (void)affinity, (void)count;
    return cuCtxCreate_v2(context, flags, device);
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *params, unsigned flags,
                        CUdevice device)
{
    (void)params;
    return cuCtxCreate_v2(context, flags, device);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    ENTER();
    REQUIRE(context, INVALID_VALUE);
    REQUIRE(handle_is(context, HANDLE_CONTEXT), INVALID_CONTEXT);
    REQUIRE(context->active && !context->primary, INVALID_CONTEXT);
    deactivate(context);
    if (top() == context)
        depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER();
    REQUIRE(context, INVALID_VALUE);
    *context = top();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ENTER();
    REQUIRE(!context || handle_is(context, HANDLE_CONTEXT), INVALID_CONTEXT);
    if (depth)
        depth--;
    return context ? cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    ENTER();
    REQUIRE(handle_is(context, HANDLE_CONTEXT), INVALID_CONTEXT);
    REQUIRE(depth < STACK_DEPTH, INVALID_VALUE);
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    ENTER();
    REQUIRE(depth, INVALID_CONTEXT);
    if (context)
        *context = top();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context)
{
    ENTER();
    REQUIRE(device, INVALID_VALUE);
    TRY(given_or_current(&context));
    REQUIRE(context->active || context->primary, CONTEXT_IS_DESTROYED);
    *device = context->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    return cuCtxGetDevice_v2(device, NULL);
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    ENTER();
    REQUIRE(id, INVALID_VALUE);
    TRY(given_or_current(&context));
    REQUIRE(context->active, CONTEXT_IS_DESTROYED);
    *id = context->id;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
    ENTER();
    TRY(given_or_current(&context));
    REQUIRE(context->active, CONTEXT_IS_DESTROYED);
    TRY(capture_check_wait_for_context(context));
    pools_synchronize();
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    return cuCtxSynchronize_v2(NULL);
}

static CUresult find_primary(CUdevice device, CUcontext *context)
{
    TRY(device_check(device));
    if (!primaries[device]) {
        primaries[device] = handle_new(HANDLE_CONTEXT, sizeof(struct CUctx_st));
        *primaries[device] = (struct CUctx_st){.device = device, .primary = true};
    }
    *context = primaries[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER();
    REQUIRE(context, INVALID_VALUE);
    CUcontext primary;
    TRY(find_primary(device, &primary));
    if (!primary->active)
        TRY(activate(primary));
    primary->references++;
    *context = primary;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    ENTER();
    CUcontext primary;
    TRY(find_primary(device, &primary));
    REQUIRE(primary->references, INVALID_CONTEXT);
    if (--primary->references == 0)
        deactivate(primary);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    ENTER();
    CUcontext primary;
    TRY(find_primary(device, &primary));
    deactivate(primary);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    ENTER();
    REQUIRE(flags && active, INVALID_VALUE);
    CUcontext primary;
    TRY(find_primary(device, &primary));
    *flags = 0;
    *active = primary->active;
    return CUDA_SUCCESS;
}
