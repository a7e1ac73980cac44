/* Uses what drivers after CUDA 13.0 add, and what later ones may. */
#include "driver.h"
#include "future_driver.h"
#include "scenario.h"
#include <dlfcn.h>

enum {
    VERSION = 13050,
    LOCALITY_DOMAIN = 6
};

static void *resolve(const char *name, cuuint64_t flags)
{
    void *function;
    MUST(cuGetProcAddress_v2(name, &function, VERSION, flags, NULL));
    REQUIRE(function);
    return function;
}

static void added_node(void)
{
    CUgraphNodeParams request = {
        .type = CU_GRAPH_NODE_TYPE_MEM_ALLOC,
        .alloc = {.poolProps = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}},
                  .bytesize = 64 * MIB}};
    __typeof__(cuGraphAddNode_v2) *add = resolve("cuGraphAddNode", 0);
    CUgraph graph;
    CUgraphNode node;
    CUgraphExec runnable;
    enter_device(0);
    MUST(cuGraphCreate(&graph, 0));
    MUST(add(&node, graph, NULL, NULL, 0, &request));
    MUST(cuGraphInstantiateWithFlags(&runnable, graph, 0));
    MUST(cuGraphLaunch(runnable, new_stream()));
}

static void recaptured(void)
{
    CUresult (*begin)(CUstream, CUstreamCaptureMode, CUgraph, void *, void *) =
        resolve("cuStreamBeginRecaptureToGraph", (cuuint64_t)number_argument(0));
    CUgraph graph;
    enter_device(0);
    CUstream stream = new_stream();
    MUST(cuGraphCreate(&graph, 0));
    MUST(begin(stream, CU_STREAM_CAPTURE_MODE_RELAXED, graph, NULL, NULL));
    allocate(8 * MIB);
    MUST(cuStreamEndCapture(stream, &graph));
    allocate(4 * MIB);
}

/* In the second part of the second GPU, from a thread whose own GPU is the first. */
static void localized(void)
{
    CUmemLocation where = {(CUmemLocationType)LOCALITY_DOMAIN, 1 | 1 << 8};
    CUmemGenericAllocationHandle handle;
    CUmemoryPool pool;
    CUdeviceptr block;
    enter_device(1);
    enter_device(0);
    MUST(cuMemCreate(
        &handle, 8 * MIB,
        &(CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = where}, 0));
    MUST(cuMemPoolCreate(
        &pool, &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = where}));
    MUST(cuMemAllocFromPoolAsync(&block, 32 * MIB, pool, new_stream()));
}

/* The arguments: the library; an export, or a name for its resolver; and what to do with it. */
static void future(void)
{
    void *library = dlopen(text_argument(0), RTLD_NOW);
    REQUIRE(library);
    __typeof__(cuGetProcAddress_v2) *resolver = dlsym(library, "cuGetProcAddress_v2");
    void *found = strstr(text_argument(1), "_v") ? dlsym(library, text_argument(1)) : NULL;
    if (!found)
        MUST(resolver(text_argument(1), &found, FUTURE_VERSION, 0, NULL));
    enter_device(0);
    allocate(2 * MIB);
    if (!strcmp(text_argument(2), "keep"))
        return;
    size_t size = !strcmp(text_argument(2), "fail");
    EXPECT(((__typeof__(cuMemAlloc_v9) *)found)(size, BALLAST, 0.5F, 1, 2, 3, 4, 5, 6, 7, 8),
           size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS);
    exit((int)size);
}

MAIN_OF_SCENARIOS(SCENARIO(added_node), SCENARIO(recaptured), SCENARIO(localized), SCENARIO(future))
