/* Streams and events. Work is finished as soon as it is queued. */
#include "driver.h"

struct CUevent_st {
    uint64_t capture_id; /* of the capture that it was last recorded in, or 0 */
};

static _Thread_local struct CUstream_st legacy_streams[SIM_MAX_GPUS];
static _Thread_local struct CUstream_st per_thread_streams[SIM_MAX_GPUS];

static bool is_legacy(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY;
}

CUresult stream_resolve(CUstream *stream)
{
    if (!is_legacy(*stream) && *stream != CU_STREAM_PER_THREAD) {
        REQUIRE(handle_is(*stream, HANDLE_STREAM), INVALID_HANDLE);
        return CUDA_SUCCESS;
    }
    CUcontext context;
    TRY(context_current(&context));
    *stream = (is_legacy(*stream) ? legacy_streams : per_thread_streams) + context->device;
    (*stream)->context = context;
    (*stream)->blocking = true;
    return CUDA_SUCCESS;
}

CUresult stream_queue(CUstream *stream, CUgraph *graph)
{
    bool legacy = is_legacy(*stream);
    TRY(stream_resolve(stream));
    if (legacy)
        TRY(capture_check_legacy_stream((*stream)->context));
    return capture_graph((*stream)->capture, graph);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER();
    CUcontext context;
    TRY(context_current(&context));
    REQUIRE(stream && flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE);
    *stream = handle_new(HANDLE_STREAM, sizeof **stream);
    **stream = (struct CUstream_st){.context = context, .blocking = !flags};
    return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    (void)priority;
    return cuStreamCreate(stream, flags);
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    ENTER();
    REQUIRE(handle_is(stream, HANDLE_STREAM), INVALID_HANDLE);
    capture_forget_stream(stream);
    handle_delete(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
    ENTER();
    CUgraph graph;
    TRY(stream_queue(&stream, &graph));
    TRY(capture_check_wait(stream->capture));
    return capture_check_unsafe_call();
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER();
    TRY(cuStreamQuery(stream));
    pools_synchronize();
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    ENTER();
    REQUIRE(context, INVALID_VALUE);
    TRY(stream_resolve(&stream));
    *context = stream->context;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext *context, CUgreenCtx *green)
{
    if (green)
        *green = NULL;
    return cuStreamGetCtx(stream, context);
}

CUresult cuStreamGetDevice(CUstream stream, CUdevice *device)
{
    ENTER();
    TRY(stream_resolve(&stream));
    TRY(capture_check_wait(stream->capture));
    return cuCtxGetDevice_v2(device, stream->context);
}

/* Waiting for a captured event draws the stream into that capture. */
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    (void)flags;
    ENTER();
    REQUIRE(handle_is(event, HANDLE_EVENT), INVALID_HANDLE);
    CUgraph graph;
    TRY(stream_queue(&stream, &graph));
    struct capture *capture = capture_find(event->capture_id);
    if (capture && !stream->capture)
        capture_join(capture, stream);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    (void)flags;
    ENTER();
    CUcontext context;
    TRY(context_current(&context));
    REQUIRE(event, INVALID_VALUE);
    *event = handle_new(HANDLE_EVENT, sizeof **event);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    ENTER();
    REQUIRE(handle_is(event, HANDLE_EVENT), INVALID_HANDLE);
    handle_delete(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ENTER();
    REQUIRE(handle_is(event, HANDLE_EVENT), INVALID_HANDLE);
    CUgraph graph;
    TRY(stream_queue(&stream, &graph));
    event->capture_id = capture_id(stream->capture);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    ENTER();
    REQUIRE(handle_is(event, HANDLE_EVENT), INVALID_HANDLE);
    TRY(capture_check_wait(capture_find(event->capture_id)));
    return capture_check_unsafe_call();
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTER();
    TRY(cuEventQuery(event));
    pools_synchronize();
    return CUDA_SUCCESS;
}
