/* Leaves a memory pool holding more than is in use, and prints what the driver says it holds. */
#include "driver.h"
#include "scenario.h"

static CUmemoryPool pool;

static void use_and_free_most(cuuint64_t threshold_bytes)
{
    CUmemPoolProps place = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                            .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUdeviceptr small, large;
    enter_device(0);
    MUST(cuMemPoolCreate(&pool, &place));
    MUST(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold_bytes));
    MUST(cuMemAllocFromPoolAsync(&small, 32 * MIB, pool, NULL));
    MUST(cuMemAllocFromPoolAsync(&large, 256 * MIB, pool, NULL));
    MUST(cuMemFreeAsync(large, NULL));
    MUST(cuStreamSynchronize(NULL));
}

static void print_reserved(void)
{
    cuuint64_t reserved_bytes;
    MUST(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved_bytes));
    fact((long long)reserved_bytes, "reserved");
}

static void kept(void)
{
    use_and_free_most(UINT64_MAX);
    print_reserved();
}

static void trimmed(void)
{
    use_and_free_most(UINT64_MAX);
    MUST(cuMemPoolTrimTo(pool, 0));
    print_reserved();
}

/* No hook sees the release itself; the query that follows is the first chance to notice. */
static void released_at_synchronise(void)
{
    use_and_free_most(0);
    fact((long long)free_bytes(), "free");
    print_reserved();
}

MAIN_OF_SCENARIOS(SCENARIO(kept), SCENARIO(trimmed), SCENARIO(released_at_synchronise))
