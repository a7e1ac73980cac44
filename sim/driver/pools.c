/* Stream-ordered allocation. A pool grows in steps, keeps what is freed, and gives back what
 * exceeds its release threshold at the next synchronisation. It never fragments. */
#include "driver.h"

#define STEP_BYTES ((uint64_t)32 << 20)

struct CUmemPoolHandle_st {
    CUdevice device;
    int gpu;
    bool destroyed; /* by the program; it lasts until its memory is freed */
    uint64_t max_bytes;
    uint64_t threshold_bytes;
    uint64_t used_bytes;
    uint64_t used_high_bytes;
    uint64_t reserved_bytes;
    uint64_t reserved_high_bytes;
    int reuse[CU_MEMPOOL_ATTR_RELEASE_THRESHOLD]; /* by attribute; only stored */
    LIST_ENTRY(CUmemPoolHandle_st) link;
};

static LIST_HEAD(, CUmemPoolHandle_st) pools;
static CUmemoryPool default_pools[SIM_MAX_GPUS];
static CUmemoryPool chosen_pools[SIM_MAX_GPUS];

static bool is_pool(CUmemoryPool pool)
{
    return handle_is(pool, HANDLE_POOL) && !pool->destroyed;
}

static void trim(CUmemoryPool pool, uint64_t keep_bytes)
{
    if (keep_bytes >= pool->reserved_bytes)
        return;
    keep_bytes =
        round_up(keep_bytes > pool->used_bytes ? keep_bytes : pool->used_bytes, STEP_BYTES);
    ledger_give_back(pool->gpu, pool->reserved_bytes - keep_bytes);
    pool->reserved_bytes = keep_bytes;
}

void pools_synchronize(void)
{
    for (CUmemoryPool pool = LIST_FIRST(&pools); pool; pool = LIST_NEXT(pool, link))
        trim(pool, pool->threshold_bytes);
}

static void delete_if_finished(CUmemoryPool pool)
{
    if (!pool->destroyed || pool->used_bytes)
        return;
    trim(pool, 0);
    LIST_REMOVE(pool, link);
    handle_delete(pool);
}

static bool grow(CUmemoryPool pool, size_t bytes)
{
    uint64_t needed = round_up(pool->used_bytes + bytes, STEP_BYTES);
    if (pool->max_bytes && needed > pool->max_bytes) {
        ledger_count_failure(pool->gpu);
        return false;
    }
    if (needed > pool->reserved_bytes) {
        if (!ledger_take(pool->gpu, needed - pool->reserved_bytes))
            return false;
        pool->reserved_bytes = needed;
    }
    pool->used_bytes += bytes;
    if (pool->reserved_bytes > pool->reserved_high_bytes)
        pool->reserved_high_bytes = pool->reserved_bytes;
    if (pool->used_bytes > pool->used_high_bytes)
        pool->used_high_bytes = pool->used_bytes;
    return true;
}

void pool_free(struct block *block)
{
    CUmemoryPool pool = block->pool;
    pool->used_bytes -= block->bytes;
    ledger_count_free(pool->gpu, block->bytes);
    addresses_give_back(block->address, block->bytes);
    block_remove(block);
    delete_if_finished(pool);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool,
                                 CUstream stream)
{
    ENTER();
    CUgraph graph;
    TRY(stream_queue(&stream, &graph));
    REQUIRE(address && is_pool(pool), INVALID_VALUE);
    if (!bytes) {
        *address = 0;
        return CUDA_SUCCESS;
    }
    if (graph)
        return graph_add_allocation(graph, pool->device, bytes, address);

    CUdeviceptr taken = addresses_take(bytes, 0, PROT_READ | PROT_WRITE);
    if (!taken) {
        ledger_count_failure(pool->gpu);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (!grow(pool, bytes)) {
        addresses_give_back(taken, bytes);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    ledger_count_allocation(pool->gpu, bytes);
    block_add((struct block){.address = taken,
                             .bytes = bytes,
                             .kind = BLOCK_POOL,
                             .device = pool->device,
                             .gpu = pool->gpu,
                             .pool = pool});
    *address = taken;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    CUdevice device;
    CUmemoryPool pool;
    CUcontext context;
    TRY(cuStreamGetCtx(stream, &context));
    TRY(cuCtxGetDevice_v2(&device, context));
    TRY(cuDeviceGetMemPool(&pool, device));
    return cuMemAllocFromPoolAsync(address, bytes, pool, stream);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    ENTER();
    CUgraph graph;
    TRY(stream_queue(&stream, &graph));
    if (!address)
        return CUDA_SUCCESS;
    return graph ? graph_add_free(graph, address) : memory_free(block_at(address));
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *props)
{
    ENTER();
    REQUIRE(pool && props && props->allocType == CU_MEM_ALLOCATION_TYPE_PINNED, INVALID_VALUE);
    int gpu;
    TRY(location_gpu(props->location, &gpu));
    *pool = handle_new(HANDLE_POOL, sizeof **pool);
    **pool = (struct CUmemPoolHandle_st){.device =
                                             gpu == SIM_HOST ? 0 : location_device(props->location),
                                         .gpu = gpu,
                                         .max_bytes = round_up(props->maxSize, STEP_BYTES),
                                         .reuse = {0, 1, 1, 1}};
    LIST_INSERT_HEAD(&pools, *pool, link);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    ENTER();
    REQUIRE(is_pool(pool) && pool != default_pools[pool->device], INVALID_VALUE);
    if (chosen_pools[pool->device] == pool)
        chosen_pools[pool->device] = NULL;
    pool->destroyed = true;
    delete_if_finished(pool);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep_bytes)
{
    ENTER();
    REQUIRE(is_pool(pool), INVALID_VALUE);
    trim(pool, keep_bytes);
    return CUDA_SUCCESS;
}

static bool is_reuse_policy(CUmemPool_attribute attribute)
{
    return attribute > 0 && attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
}

static uint64_t *figure(CUmemoryPool pool, CUmemPool_attribute attribute)
{
    switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
        return &pool->threshold_bytes;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
        return &pool->reserved_bytes;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
        return &pool->reserved_high_bytes;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
        return &pool->used_bytes;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
        return &pool->used_high_bytes;
    default:
        return NULL;
    }
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
    ENTER();
    TRY(capture_check_unsafe_call());
    REQUIRE(is_pool(pool) && value, INVALID_VALUE);
    if (is_reuse_policy(attribute)) {
        *(int *)value = pool->reuse[attribute];
        return CUDA_SUCCESS;
    }
    REQUIRE(figure(pool, attribute), INVALID_VALUE);
    *(uint64_t *)value = *figure(pool, attribute);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
    ENTER();
    REQUIRE(is_pool(pool) && value, INVALID_VALUE);
    if (is_reuse_policy(attribute))
        pool->reuse[attribute] = *(int *)value;
    else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        pool->threshold_bytes = *(uint64_t *)value;
    else if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH && *(uint64_t *)value == 0)
        pool->reserved_high_bytes = pool->reserved_bytes;
    else if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH && *(uint64_t *)value == 0)
        pool->used_high_bytes = pool->used_bytes;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *access, size_t count)
{
    ENTER();
    REQUIRE(is_pool(pool) && (access || !count), INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device)
{
    ENTER();
    REQUIRE(pool, INVALID_VALUE);
    TRY(device_check(device));
    CUmemPoolProps props = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                            .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    if (!default_pools[device])
        TRY(cuMemPoolCreate(&default_pools[device], &props));
    *pool = default_pools[device];
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device)
{
    ENTER();
    TRY(cuDeviceGetDefaultMemPool(pool, device));
    if (chosen_pools[device])
        *pool = chosen_pools[device];
    return CUDA_SUCCESS;
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool)
{
    ENTER();
    TRY(device_check(device));
    REQUIRE(is_pool(pool) && pool->gpu == device_gpu(device), INVALID_VALUE);
    chosen_pools[device] = pool;
    return CUDA_SUCCESS;
}
