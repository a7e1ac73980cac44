/* CUDA's memory pools: what a pool has reserved beyond its live blocks is cached. */
#include "common/ledger/pools.h"

#include <stdlib.h>

#include "common/ledger/core.h"

struct pool {
    struct pool_key {
        uint64_t id, device;
    } key;
    uint64_t reserved_bytes; /* as last read; 0 if the driver never said */
    uint64_t used_bytes;
    UT_hash_handle hh;
};

static uint64_t spare_bytes(const struct pool *pool)
{
    return pool->reserved_bytes > pool->used_bytes ? pool->reserved_bytes - pool->used_bytes : 0;
}

static struct pool *pool_for(struct ledger *ledger, struct pool_key key)
{
    struct pool *pool;
    HASH_FIND(hh, ledger->pools, &key, sizeof key, pool);
    if (!pool && (pool = core_new_item(ledger, sizeof *pool))) {
        pool->key = key;
        LEDGER_ADD(ledger, pools, key, pool);
    }
    return pool;
}

static void update(struct ledger *ledger, struct pool *pool, uint64_t reserved, uint64_t used)
{
    uint64_t change = -spare_bytes(pool);
    pool->reserved_bytes = reserved;
    pool->used_bytes = used;
    change += spare_bytes(pool);
    ledger->devices[pool->key.device].changes++;
    ledger->devices[pool->key.device].usage.cached_bytes += change;
    ledger->devices[pool->key.device].usage.held_bytes += change;
    if (!reserved && !used) {
        HASH_DEL(ledger->pools, pool);
        free(pool);
    }
}

void pools_use(struct ledger *ledger, uint64_t id, uint32_t device, int64_t change_bytes)
{
    struct pool *pool = pool_for(ledger, (struct pool_key){id, device});
    if (pool)
        update(ledger, pool, pool->reserved_bytes, pool->used_bytes + (uint64_t)change_bytes);
}

void pools_reserve(struct ledger *ledger, uint64_t id, uint32_t device, uint64_t bytes)
{
    struct pool *pool = pool_for(ledger, (struct pool_key){id, device});
    if (pool)
        update(ledger, pool, bytes, pool->used_bytes);
}

uint64_t pools_count(const struct ledger *ledger)
{
    return HASH_COUNT(ledger->pools);
}

void pools_save(const struct ledger *ledger, ledger_sink *sink, void *argument)
{
    for (const struct pool *pool = ledger->pools; pool; pool = pool->hh.next)
        sink(&(struct record){VLMT_POOL,
                              .pool = {pool->key.id, pool->key.device, pool->reserved_bytes}},
             argument);
}

void pools_clear(struct ledger *ledger)
{
    HASH_FREE_ALL(ledger->pools);
}
