/* A plug-in that links one runtime, as a Python extension does. */
#include "plugin.h"
#include "pattern.h"
#include <dlfcn.h>

static void make_pattern(void)
{
    PATTERN(void *, cudaMalloc(&block, size_bytes), cudaFree(block));
}

static void make_pattern_by_name(void)
{
    cudaError_t (*take)(void **, size_t) = dlsym(RTLD_DEFAULT, "cudaMalloc");
    cudaError_t (*give_back)(void *) = dlsym(RTLD_DEFAULT, "cudaFree");
    REQUIRE(take && give_back);
    PATTERN(void *, take(&block, size_bytes), give_back(block));
}

static void run_out_of_memory(void)
{
    void *block;
    EXPECT(cudaMalloc(&block, TOO_MUCH), cudaErrorMemoryAllocation);
}

static int last_error(void)
{
    return cudaGetLastError();
}

/* Both answers change if dlsym takes the tracer for its caller. */
static int next_scope_skips_itself(void)
{
    return dlsym(RTLD_DEFAULT, "plugin") && !dlsym(RTLD_NEXT, "plugin");
}

const struct plugin plugin = {make_pattern, make_pattern_by_name, run_out_of_memory, last_error,
                              next_scope_skips_itself};
