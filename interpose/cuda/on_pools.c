/* Records allocations that name their own place, and how much pools have reserved. */
#include "interpose/cuda/on_pools.h"

#include <stdlib.h>

#include "common/base/hash.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/state.h"
#include "interpose/cuda/driver.h"
#include "interpose/cuda/on_contexts.h"
#include "interpose/cuda/on_graphs.h"
#include "interpose/events/on_memory.h"
#include "interpose/journal/journal.h"
#include "interpose/session/session.h"

struct pool {
    void *handle;
    enum vlmt_memory memory;
    int device;   /* -1 if it is on the host, or not yet known */
    bool is_used; /* only then is the driver asked about it */
    uint64_t reserved_bytes;
    UT_hash_handle hh;
};

/* The lock is held while the driver is asked, so that a pool cannot be destroyed meanwhile. */
static struct {
    pthread_mutex_t lock;
    struct pool *table;
    _Atomic bool is_any_used;
} pools;

static struct pool *find(void *handle)
{
    struct pool *pool;
    HASH_FIND_PTR(pools.table, &handle, pool);
    return pool;
}

static struct pool *find_or_add(void *handle, enum vlmt_memory memory, int device)
{
    struct pool *pool = find(handle);
    if (pool || !handle || !(pool = malloc(sizeof *pool)))
        return pool;
    *pool = (struct pool){.handle = handle, .memory = memory, .device = device};
    HASH_ADD_PTR(pools.table, handle, pool);
    if (HASH_WAS_ADDED(pool))
        return pool;
    free(pool);
    return NULL;
}

static void refresh(struct pool *pool)
{
    uint64_t bytes;
    if (pool->is_used && driver_read_pool(pool->handle, &bytes) && bytes != pool->reserved_bytes) {
        pool->reserved_bytes = bytes;
        JOURNAL(VLMT_POOL, pool, (uintptr_t)pool->handle, (uint64_t)pool->device, bytes);
    }
}

void pools_refresh(void)
{
    if (!pools.is_any_used)
        return;
    pthread_mutex_lock(&pools.lock);
    for (struct pool *pool = pools.table; pool; pool = pool->hh.next)
        refresh(pool);
    pthread_mutex_unlock(&pools.lock);
}

static void learn(void *handle, enum vlmt_memory memory, int device)
{
    pthread_mutex_lock(&pools.lock);
    find_or_add(handle, memory, device);
    pthread_mutex_unlock(&pools.lock);
}

static bool is_a_device(const struct cu_properties *where)
{
    return where->location_type == CU_LOCATION_DEVICE ||
           where->location_type == CU_LOCATION_LOCALITY_DOMAIN;
}

static int device_of(const struct cu_properties *where)
{
    return where->location_type == CU_LOCATION_DEVICE ? where->location_id
                                                      : *(const uint8_t *)&where->location_id;
}

/* The thread may have no context, so the device comes from the properties. */
void on_vmm_create(struct call *call, const void *out, size_t size,
                   const struct cu_properties *where)
{
    bool is_on_device = where && is_a_device(where);
    bool is_valid = !call->status || call->status == VLMT_OUT_OF_MEMORY;
    uint32_t device = driver_valid_device(is_on_device && is_valid ? device_of(where) : -1);
    on_request(call, out,
               (struct request){is_on_device ? VLMT_VMM : VLMT_VMM_HOST, size, device, NULL});
}

void on_pool_create(struct call *call, void *const *out, const struct cu_properties *where)
{
    if (call->status || !out || !where)
        return;
    bool is_on_device = is_a_device(where);
    enum vlmt_memory memory = is_on_device ? VLMT_POOLED : VLMT_POOLED_HOST;
    learn(*out, where->type == CU_ALLOCATION_MANAGED ? VLMT_MANAGED : memory,
          is_on_device ? device_of(where) : -1);
}

void on_device_pool(struct call *call, void *const *out, int device)
{
    if (!call->status && out)
        learn(*out, VLMT_POOLED, device);
}

/* A named pool has its own place. Otherwise it is the stream's device, current or not. */
static struct request locate(const struct call *call, const void *out, void *handle, void *stream)
{
    struct request request = {.memory = VLMT_POOLED};
    int device = -1;
    pthread_mutex_lock(&pools.lock);
    const struct pool *pool = find(handle);
    if (pool) {
        request.memory = pool->memory;
        device = pool->device;
    }
    pthread_mutex_unlock(&pools.lock);

    if (device < 0 && !handle)
        device = contexts_device_of_stream(stream);
    if (device < 0 && !call->status && out && request.memory == VLMT_POOLED)
        device = driver_pointer_device(*(const uint64_t *)out);
    request.device = driver_valid_device(device);
    request.owner = handle ? handle : driver_current_pool(request.device);
    return request;
}

static void use(const struct request *request)
{
    driver_describe(request->device);
    pthread_mutex_lock(&pools.lock);
    struct pool *pool = find_or_add((void *)request->owner, VLMT_POOLED, (int)request->device);
    if (pool) {
        pool->device = (int)request->device;
        pools.is_any_used = pool->is_used = true;
        refresh(pool);
    }
    pthread_mutex_unlock(&pools.lock);
}

void on_pool_alloc(struct call *call, const void *out, size_t size, void *pool, void *stream)
{
    if (!call->status && (thread.effects & EFFECT_ALLOC || !size || !session_start()))
        return;
    if (!call->status && graphs_take_allocation(call, stream)) {
        thread.effects |= EFFECT_ALLOC;
        return;
    }
    driver_prepare();
    struct request request = locate(call, out, pool, stream);
    request.size = size;
    if (!call->status && request.memory == VLMT_POOLED)
        use(&request);
    on_request(call, out, request);
}

void on_pool_trim(struct call *call)
{
    if (!call->status && state_is_tracing())
        pools_refresh();
}

/* The pool's live blocks stay, and go when they are freed. */
void on_pool_destroy(void *handle)
{
    pthread_mutex_lock(&pools.lock);
    struct pool *pool = find(handle);
    if (pool) {
        if (pool->reserved_bytes)
            JOURNAL(VLMT_POOL, pool, (uintptr_t)handle, (uint64_t)pool->device, 0);
        HASH_DEL(pools.table, pool);
        free(pool);
    }
    pthread_mutex_unlock(&pools.lock);
}

AT_FORK_RESET(pools);
