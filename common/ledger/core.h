/* What every part of the ledger needs: memory, checks, labels, contexts and captures. */
#pragma once

#include "common/base/hash.h"
#include "common/ledger/types.h"

struct context {
    uint64_t id, device;
    UT_hash_handle hh;
};

struct capture {
    uint64_t stream, thread;
    struct capture *next;
};

static inline struct usage *usage_of(struct ledger *ledger, const struct holding *holding)
{
    return &ledger->devices[holding->device].usage;
}

static inline void count_up(uint64_t *live, uint64_t *peak, uint64_t bytes)
{
    *live += bytes;
    if (*live > *peak)
        *peak = *live;
}

static inline void core_tell(const struct ledger *ledger, struct holding holding, int sign)
{
    for (const struct ledger_watch *watch = ledger->watches; watch; watch = watch->next)
        watch->see(&holding, sign, watch->watcher);
}

static inline void core_note_no_memory(struct ledger *ledger)
{
    ledger->is_inexact = ledger->is_out_of_memory = true;
}

/* Returns zeroed memory, or NULL after noting that there was none. */
void *core_new_item(struct ledger *ledger, size_t size);

/* Adds a fresh `item` to a table by its field `key`, or frees it and sets it to NULL. */
#define LEDGER_ADD(ledger, table, key, item)                         \
    do {                                                             \
        HASH_ADD(hh, (ledger)->table, key, sizeof(item)->key, item); \
        if (!HASH_WAS_ADDED(item)) {                                 \
            free(item);                                              \
            (item) = NULL;                                           \
            core_note_no_memory(ledger);                             \
        }                                                            \
    } while (0)

/* Whether a record's figures make sense. If not, the ledger is marked inexact. */
bool core_check(struct ledger *ledger, uint64_t device, uint64_t address, uint64_t bytes);

/* The label of what `thread` would allocate from `stack` now. */
struct label core_label(const struct ledger *ledger, uint64_t stack, uint64_t thread);
struct label core_label_in_capture(struct label label);

/* Contexts that the program made, as against a device's primary one. */
void core_begin_context(struct ledger *ledger, uint64_t id, uint64_t device);
void core_end_context(struct ledger *ledger, uint64_t id);
bool core_is_own_context(const struct ledger *ledger, uint64_t id);

void core_begin_capture(struct ledger *ledger, uint64_t stream, uint64_t thread);
void core_end_capture(struct ledger *ledger, uint64_t stream, uint64_t thread);
bool core_is_capturing(const struct ledger *ledger, uint64_t thread);

/* Forgets the contexts, the captures and the live totals. */
void core_clear(struct ledger *ledger);
