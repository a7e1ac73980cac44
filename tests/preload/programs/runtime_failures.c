/* Runs out of memory in one runtime call, and exits with status 1. */
#include "scenario.h"
#include <sim_cuda.h>

static void *block;

/* The error must still be there for the program to collect. */
static void give_up(cudaError_t status)
{
    EXPECT(status, cudaErrorMemoryAllocation);
    EXPECT(cudaGetLastError(), cudaErrorMemoryAllocation);
    exit(1);
}

static void plain(void)
{
    MUST(cudaMalloc(&block, 64 * MIB));
    give_up(cudaMalloc(&block, TOO_MUCH));
}

static void pitched(void)
{
    size_t pitch;
    give_up(cudaMallocPitch(&block, &pitch, MIB, TOO_MUCH / MIB));
}

static void pitched_3d(void)
{
    struct cudaPitchedPtr volume;
    give_up(cudaMalloc3D(&volume, (struct cudaExtent){MIB, 1024, TOO_MUCH / MIB / 1024}));
}

static void stream_ordered(void)
{
    give_up(cudaMallocAsync(&block, TOO_MUCH, NULL));
}

static void named_pool(void)
{
    cudaMemPool_t pool;
    MUST(cudaDeviceGetDefaultMemPool(&pool, 0));
    give_up(cudaMallocFromPoolAsync(&block, TOO_MUCH, pool, NULL));
}

static void array_3d(void)
{
    const struct cudaChannelFormatDesc format = {32, 32, 32, 32, cudaChannelFormatKindFloat};
    cudaArray_t array;
    give_up(cudaMalloc3DArray(&array, &format, (struct cudaExtent){4096, 4096, 4096}, 0));
}

/* For a GPU that is too small for a context. */
static void first_call(void)
{
    give_up(cudaMalloc(&block, MIB));
}

MAIN_OF_SCENARIOS(SCENARIO(plain), SCENARIO(pitched), SCENARIO(pitched_3d),
                  SCENARIO(stream_ordered), SCENARIO(named_pool), SCENARIO(array_3d),
                  SCENARIO(first_call))
