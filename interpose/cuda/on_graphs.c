/* Records stream capture, and the memory that the driver keeps for graphs' own allocations. */
#include "interpose/cuda/on_graphs.h"

#include <stdatomic.h>

#include "interpose/base/at_fork.h"
#include "interpose/base/state.h"
#include "interpose/cuda/cuda_types.h"
#include "interpose/cuda/driver.h"
#include "interpose/cuda/on_contexts.h"
#include "interpose/journal/journal.h"
#include "interpose/session/session.h"
#include "interpose/stacks/stacks.h"

static struct {
    _Atomic bool has_captured;
    _Atomic bool has_memory_nodes;     /* without them, a launch takes nothing */
    _Atomic uintptr_t captured_stream; /* the latest, while it lasts */
    _Atomic uint64_t reserved_bytes[VLMT_MAX_DEVICES];
} graphs;

static void *explicit_stream(const struct call *call, void *stream)
{
    return !stream && call->function->is_per_thread ? (void *)CU_PER_THREAD_STREAM : stream;
}

void on_capture(struct call *call, void *stream)
{
    if (call->status || !call_claim(EFFECT_CAPTURE))
        return;
    graphs.has_captured = true;
    graphs.captured_stream = (uintptr_t)explicit_stream(call, stream);
    JOURNAL(VLMT_CAPTURE, capture, (uintptr_t)explicit_stream(call, stream), stacks_of_call(), 0);
}

/* A capture that was invalidated ends too, with an error. */
void on_capture_end(struct call *call, void *stream)
{
    stream = explicit_stream(call, stream);
    bool goes_on = call->status == CU_CAPTURE_WRONG_THREAD;
    if (!state_is_tracing() || (call->status && (goes_on || driver_is_capturing(stream) == 1)) ||
        !call_claim(EFFECT_CAPTURE))
        return;
    graphs.captured_stream = 0;
    JOURNAL(VLMT_CAPTURE_END, capture, (uintptr_t)stream, 0, 0);
}

bool graphs_take_allocation(const struct call *call, void *stream)
{
    stream = explicit_stream(call, stream);
    if (!graphs.has_captured || !stream)
        return false;
    int answer = driver_is_capturing(stream);
    bool is_capturing = answer < 0 ? graphs.captured_stream == (uintptr_t)stream : answer;
    if (is_capturing)
        graphs.has_memory_nodes = true;
    return is_capturing;
}

void on_graph_node(struct call *call, const int *node_type)
{
    if (!call->status && (!node_type || *node_type == CU_GRAPH_ALLOC_NODE))
        graphs.has_memory_nodes = true;
}

static void refresh(uint32_t device)
{
    uint64_t bytes;
    if (!session_start() || !driver_read_graph_memory(device, &bytes) ||
        atomic_exchange(&graphs.reserved_bytes[device], bytes) == bytes)
        return;
    driver_describe(device);
    JOURNAL(VLMT_GRAPH_MEMORY, graph, device, bytes, stacks_of_call());
}

void on_graph_launch(struct call *call, void *stream)
{
    if (!call->status && graphs.has_memory_nodes)
        refresh(driver_valid_device(contexts_device_of_stream(stream)));
}

void on_graph_trim(struct call *call, int device)
{
    if (!call->status && graphs.has_memory_nodes)
        refresh(driver_valid_device(device));
}

AT_FORK_RESET(graphs);
