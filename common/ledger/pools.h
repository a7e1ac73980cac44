/* CUDA's memory pools. Each keeps its device's cached and held bytes up to date. */
#pragma once

#include "common/ledger/types.h"

void pools_use(struct ledger *ledger, uint64_t id, uint32_t device, int64_t change_bytes);
void pools_reserve(struct ledger *ledger, uint64_t id, uint32_t device, uint64_t bytes);
uint64_t pools_count(const struct ledger *ledger);
void pools_save(const struct ledger *ledger, ledger_sink *sink, void *argument);
void pools_clear(struct ledger *ledger);
