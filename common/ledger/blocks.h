/* The device ledger. The caller has checked each record's device and size. */
#pragma once

#include "common/ledger/ranges.h"

void blocks_allocate(struct ledger *ledger, const struct record *record, uint64_t thread);
void blocks_free(struct ledger *ledger, struct block_key key, uint64_t thread);
void blocks_undo_free(struct ledger *ledger, uint64_t thread);
void blocks_map(struct ledger *ledger, uint64_t address, uint64_t bytes, uint64_t handle);
void blocks_unmap(struct ledger *ledger, uint64_t address, uint64_t bytes);
void blocks_retain(struct ledger *ledger, uint64_t address, uint64_t handle);
void blocks_end_context(struct ledger *ledger, uint64_t context, uint32_t device);
void blocks_clear(struct ledger *ledger);

/* Adds a block as a state describes it. */
void blocks_restore(struct ledger *ledger, const struct record *record,
                    const struct holding *holding);
void blocks_restore_range(struct ledger *ledger, struct block *block, uint64_t address,
                          uint64_t bytes);
