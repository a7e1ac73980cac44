/* Stream capture, and the calls that each of its modes forbids. */
#include <pthread.h>

#include "driver.h"

struct capture {
    uint64_t id;
    CUgraph graph;
    CUstreamCaptureMode mode;
    pthread_t thread;
    CUstream origin;
    bool invalidated;
    LIST_HEAD(, CUstream_st) streams;
    LIST_ENTRY(capture) link;
};

#define FOR_EACH_CAPTURE(name) \
    for (struct capture *name = LIST_FIRST(&captures); name; name = LIST_NEXT(name, link))

static LIST_HEAD(, capture) captures;
static _Thread_local CUstreamCaptureMode thread_mode;

static bool forbids_this_thread(const struct capture *capture)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (pthread_equal(capture->thread, pthread_self()))
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

static bool blocks_legacy_stream(const struct capture *capture, CUcontext context)
{
    return capture->origin->context == context && capture->origin->blocking;
}

CUresult capture_check_wait(struct capture *capture)
{
    if (!capture)
        return CUDA_SUCCESS;
    capture->invalidated = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult capture_check_unsafe_call(void)
{
    CUresult result = CUDA_SUCCESS;
    FOR_EACH_CAPTURE(capture)
    {
        if (forbids_this_thread(capture))
            result = capture_check_wait(capture);
    }
    return result;
}

CUresult capture_check_wait_for_context(CUcontext context)
{
    CUresult result = CUDA_SUCCESS;
    FOR_EACH_CAPTURE(capture)
    {
        if (capture->origin->context == context)
            result = capture_check_wait(capture);
    }
    return result;
}

CUresult capture_check_legacy_stream(CUcontext context)
{
    CUresult result = CUDA_SUCCESS;
    FOR_EACH_CAPTURE(capture)
    {
        if (blocks_legacy_stream(capture, context)) {
            capture->invalidated = true;
            result = CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
        }
    }
    return result;
}

CUresult capture_graph(const struct capture *capture, CUgraph *graph)
{
    *graph = capture ? capture->graph : NULL;
    REQUIRE(!capture || !capture->invalidated, STREAM_CAPTURE_INVALIDATED);
    return CUDA_SUCCESS;
}

uint64_t capture_id(const struct capture *capture)
{
    return capture ? capture->id : 0;
}

struct capture *capture_find(uint64_t id)
{
    struct capture *capture = LIST_FIRST(&captures);
    while (capture && capture->id != id)
        capture = LIST_NEXT(capture, link);
    return capture;
}

void capture_join(struct capture *capture, CUstream stream)
{
    stream->capture = capture;
    LIST_INSERT_HEAD(&capture->streams, stream, link);
}

static void finish(struct capture *capture)
{
    for (CUstream stream = LIST_FIRST(&capture->streams); stream; stream = LIST_NEXT(stream, link))
        stream->capture = NULL;
    if (capture->invalidated)
        cuGraphDestroy(capture->graph);
    LIST_REMOVE(capture, link);
    free(capture);
}

void capture_forget_stream(CUstream stream)
{
    struct capture *capture = stream->capture;
    if (!capture)
        return;
    LIST_REMOVE(stream, link);
    if (capture->origin == stream) {
        capture->invalidated = true;
        finish(capture);
    }
}

static CUresult begin(CUstream stream, CUgraph graph, CUstreamCaptureMode mode)
{
    static uint64_t last_id;
    ENTER();
    REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE);
    REQUIRE(stream && stream != CU_STREAM_LEGACY, STREAM_CAPTURE_UNSUPPORTED);
    TRY(stream_resolve(&stream));
    REQUIRE(!stream->capture, ILLEGAL_STATE);
    if (!graph)
        TRY(cuGraphCreate(&graph, 0));
    struct capture *capture = host_allocate(sizeof *capture);
    *capture = (struct capture){
        .id = ++last_id, .graph = graph, .mode = mode, .thread = pthread_self(), .origin = stream};
    LIST_INSERT_HEAD(&captures, capture, link);
    capture_join(capture, stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
    return begin(stream, NULL, mode);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *after,
                                     const CUgraphEdgeData *edges, size_t count,
                                     CUstreamCaptureMode mode)
{
    (void)after, (void)edges, (void)count;
    ENTER();
    REQUIRE(handle_is(graph, HANDLE_GRAPH), INVALID_VALUE);
    return begin(stream, graph, mode);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    ENTER();
    TRY(stream_resolve(&stream));
    struct capture *capture = stream->capture;
    REQUIRE(capture, ILLEGAL_STATE);
    REQUIRE(capture->origin == stream, STREAM_CAPTURE_UNMATCHED);
    REQUIRE(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                pthread_equal(capture->thread, pthread_self()),
            STREAM_CAPTURE_WRONG_THREAD);
    bool invalidated = capture->invalidated;
    if (graph)
        *graph = invalidated ? NULL : capture->graph;
    finish(capture);
    return invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **after,
                                   const CUgraphEdgeData **edges, size_t *count)
{
    ENTER();
    REQUIRE(status, INVALID_VALUE);
    bool legacy = !stream || stream == CU_STREAM_LEGACY;
    TRY(stream_resolve(&stream));
    FOR_EACH_CAPTURE(other)
    {
        REQUIRE(!legacy || !blocks_legacy_stream(other, stream->context), STREAM_CAPTURE_IMPLICIT);
    }
    const struct capture *capture = stream->capture;
    *status = !capture               ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id)
        *id = capture_id(capture);
    if (graph)
        *graph = capture ? capture->graph : NULL;
    if (after)
        *after = NULL;
    if (edges)
        *edges = NULL;
    if (count)
        *count = 0;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **after, size_t *count)
{
    return cuStreamGetCaptureInfo_v3(stream, status, id, graph, after, NULL, count);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    return cuStreamGetCaptureInfo_v2(stream, status, NULL, NULL, NULL, NULL);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    ENTER();
    REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE);
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
