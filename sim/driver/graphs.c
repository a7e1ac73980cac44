/* Graphs, of which only the memory nodes are kept. An allocation node has its address at once, is
 * backed at upload or launch, and stays reserved until the device's graph memory is trimmed. */
#include "driver.h"
#include "recent.h"

#define STEP_BYTES ((uint64_t)32 << 20)

/* Nodes run in the order in which they were added. */
struct CUgraphNode_st {
    bool allocates; /* else it frees */
    CUdeviceptr address;
    STAILQ_ENTRY(CUgraphNode_st) link;
};

struct CUgraph_st {
    unsigned references; /* the program's, and one for each executable graph */
    bool destroyed;
    STAILQ_HEAD(, CUgraphNode_st) nodes;
};

struct CUgraphExec_st {
    CUgraph graph;
    bool frees_on_launch;
};

static struct graph_memory {
    uint64_t launched_bytes;
    uint64_t reserved_bytes;
    uint64_t reserved_high_bytes;
} memory[SIM_MAX_GPUS];

static bool is_graph(CUgraph graph)
{
    return handle_is(graph, HANDLE_GRAPH) && !graph->destroyed;
}

static struct block *graph_block(CUdeviceptr address)
{
    struct block *block = block_at(address);
    return block && block->kind == BLOCK_GRAPH ? block : NULL;
}

static void add_node(CUgraph graph, bool allocates, CUdeviceptr address)
{
    CUgraphNode node = host_allocate(sizeof *node);
    *node = (struct CUgraphNode_st){.allocates = allocates, .address = address};
    STAILQ_INSERT_TAIL(&graph->nodes, node, link);
}

static CUgraphNode last_node(CUgraph graph)
{
    CUgraphNode node = STAILQ_FIRST(&graph->nodes);
    while (node && STAILQ_NEXT(node, link))
        node = STAILQ_NEXT(node, link);
    return node;
}

CUresult graph_add_allocation(CUgraph graph, CUdevice device, size_t bytes, CUdeviceptr *address)
{
    CUdeviceptr taken = addresses_take(bytes, 0, PROT_READ | PROT_WRITE);
    REQUIRE(taken, OUT_OF_MEMORY);
    block_add((struct block){.address = taken,
                             .bytes = bytes,
                             .kind = BLOCK_GRAPH,
                             .device = device,
                             .gpu = device_gpu(device),
                             .graph.owner = graph});
    add_node(graph, true, taken);
    *address = taken;
    return CUDA_SUCCESS;
}

CUresult graph_add_free(CUgraph graph, CUdeviceptr address)
{
    REQUIRE(graph_block(address), INVALID_VALUE);
    add_node(graph, false, address);
    return CUDA_SUCCESS;
}

static void delete_if_unused(struct block *block)
{
    if (block->graph.owner || block->graph.launched)
        return;
    addresses_give_back(block->address, block->bytes);
    block_remove(block);
}

CUresult graph_free(struct block *block)
{
    REQUIRE(block && block->graph.launched, INVALID_VALUE);
    block->graph.launched = false;
    memory[block->device].launched_bytes -= block->bytes;
    delete_if_unused(block);
    return CUDA_SUCCESS;
}

static void drop_reference(CUgraph graph)
{
    if (--graph->references)
        return;
    for (CUgraphNode node = STAILQ_FIRST(&graph->nodes), next; node; node = next) {
        next = STAILQ_NEXT(node, link);
        if (node->allocates) {
            struct block *block = graph_block(node->address);
            block->graph.owner = NULL;
            delete_if_unused(block);
        }
        free(node);
    }
    handle_delete(graph);
}

static CUresult reserve(const struct block *block, uint64_t bytes)
{
    struct graph_memory *own = &memory[block->device];
    bytes = round_up(bytes, STEP_BYTES);
    if (bytes <= own->reserved_bytes)
        return CUDA_SUCCESS;
    REQUIRE(ledger_take(block->gpu, bytes - own->reserved_bytes), OUT_OF_MEMORY);
    own->reserved_bytes = bytes;
    if (bytes > own->reserved_high_bytes)
        own->reserved_high_bytes = bytes;
    return CUDA_SUCCESS;
}

/* Reserves the most that the graph holds at one time. */
static CUresult back(CUgraph graph)
{
    uint64_t held[SIM_MAX_GPUS] = {0};
    for (CUgraphNode node = STAILQ_FIRST(&graph->nodes); node; node = STAILQ_NEXT(node, link)) {
        const struct block *block = graph_block(node->address);
        if (!block || block->graph.owner != graph || block->graph.launched)
            continue;
        held[block->device] += node->allocates ? block->bytes : -block->bytes;
        TRY(reserve(block, memory[block->device].launched_bytes + held[block->device]));
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    ENTER();
    REQUIRE(graph && !flags, INVALID_VALUE);
    *graph = handle_new(HANDLE_GRAPH, sizeof **graph);
    (*graph)->references = 1;
    STAILQ_INIT(&(*graph)->nodes);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    ENTER();
    REQUIRE(is_graph(graph), INVALID_VALUE);
    graph->destroyed = true;
    drop_reference(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddMemAllocNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                                size_t count, CUDA_MEM_ALLOC_NODE_PARAMS *params)
{
    ENTER();
    REQUIRE(node && is_graph(graph) && (after || !count) && params, INVALID_VALUE);
    CUmemLocation location = params->poolProps.location;
    REQUIRE(params->bytesize && location.type == CU_MEM_LOCATION_TYPE_DEVICE, INVALID_VALUE);
    TRY(device_check(location.id));
    TRY(graph_add_allocation(graph, location.id, params->bytesize, &params->dptr));
    *node = last_node(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddMemFreeNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                               size_t count, CUdeviceptr address)
{
    ENTER();
    REQUIRE(node && is_graph(graph) && (after || !count), INVALID_VALUE);
    TRY(graph_add_free(graph, address));
    *node = last_node(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                           const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *params)
{
    (void)edges;
    REQUIRE(params, INVALID_VALUE);
    if (params->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        return cuGraphAddMemAllocNode(node, graph, after, count, &params->alloc);
    REQUIRE(params->type == CU_GRAPH_NODE_TYPE_MEM_FREE, NOT_SUPPORTED);
    return cuGraphAddMemFreeNode(node, graph, after, count, params->free.dptr);
}

/* Only memory nodes are kept, and matching those again is not imitated. */
CUresult cuStreamBeginRecaptureToGraph(CUstream stream, CUstreamCaptureMode mode, CUgraph graph,
                                       void *on_mismatch, void *argument)
{
    (void)on_mismatch, (void)argument;
    ENTER();
    REQUIRE(is_graph(graph), INVALID_VALUE);
    REQUIRE(STAILQ_EMPTY(&graph->nodes), NOT_SUPPORTED);
    return cuStreamBeginCaptureToGraph(stream, graph, NULL, NULL, 0, mode);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags)
{
    ENTER();
    REQUIRE(exec && is_graph(graph), INVALID_VALUE);
    graph->references++;
    *exec = handle_new(HANDLE_GRAPH_EXEC, sizeof **exec);
    (*exec)->graph = graph;
    (*exec)->frees_on_launch = flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithParams(CUgraphExec *exec, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS *params)
{
    REQUIRE(params, INVALID_VALUE);
    CUresult result = cuGraphInstantiateWithFlags(exec, graph, params->flags);
    if (result == CUDA_SUCCESS && params->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) {
        result = cuGraphUpload(*exec, params->hUploadStream);
        if (result != CUDA_SUCCESS)
            cuGraphExecDestroy(*exec);
    }
    params->hErrNode_out = NULL;
    params->result_out = result != CUDA_SUCCESS;
    return result;
}

CUresult cuGraphUpload(CUgraphExec exec, CUstream stream)
{
    ENTER();
    REQUIRE(handle_is(exec, HANDLE_GRAPH_EXEC), INVALID_VALUE);
    CUgraph captured;
    TRY(stream_queue(&stream, &captured));
    TRY(capture_check_wait(stream->capture));
    return back(exec->graph);
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream)
{
    ENTER();
    REQUIRE(handle_is(exec, HANDLE_GRAPH_EXEC), INVALID_VALUE);
    CUgraphNode first = STAILQ_FIRST(&exec->graph->nodes);
    for (CUgraphNode node = first; node; node = STAILQ_NEXT(node, link)) {
        struct block *block = graph_block(node->address);
        if (node->allocates && block->graph.launched) {
            REQUIRE(exec->frees_on_launch, INVALID_VALUE);
            graph_free(block);
        }
    }
    TRY(cuGraphUpload(exec, stream));
    for (CUgraphNode node = first; node; node = STAILQ_NEXT(node, link)) {
        struct block *block = graph_block(node->address);
        if (node->allocates) {
            block->graph.launched = true;
            memory[block->device].launched_bytes += block->bytes;
        } else {
            TRY(graph_free(block));
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec exec)
{
    ENTER();
    REQUIRE(handle_is(exec, HANDLE_GRAPH_EXEC), INVALID_VALUE);
    drop_reference(exec->graph);
    handle_delete(exec);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGraphMemTrim(CUdevice device)
{
    ENTER();
    TRY(device_check(device));
    uint64_t keep_bytes = round_up(memory[device].launched_bytes, STEP_BYTES);
    ledger_give_back(device_gpu(device), memory[device].reserved_bytes - keep_bytes);
    memory[device].reserved_bytes = keep_bytes;
    return CUDA_SUCCESS;
}

/* "Used" is the memory associated with graphs, which a free does not lower; a trim does. */
CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void *value)
{
    ENTER();
    TRY(device_check(device));
    REQUIRE(value && attribute <= CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH, INVALID_VALUE);
    bool high = attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH ||
                attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH;
    *(uint64_t *)value = high ? memory[device].reserved_high_bytes : memory[device].reserved_bytes;
    return CUDA_SUCCESS;
}
