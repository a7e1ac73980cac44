/* The tensor ledger. The caller has checked each record's device and size. */
#pragma once

#include "common/ledger/ranges.h"
#include "common/ledger/tensor_table.h"

void tensors_allocate(struct ledger *ledger, const struct record *record, uint64_t thread);
void tensors_restore(struct ledger *ledger, struct tensor model);
void tensors_free(struct ledger *ledger, uint64_t address);
void tensors_lose_range(struct ledger *ledger, struct range *range);
void tensors_regain_range(struct ledger *ledger, struct range *range);
void tensors_visit(const struct ledger *ledger, void (*visit)(const struct holding *, void *),
                   void *argument);

/* See ledger_try_tensor. */
bool tensors_try(struct ledger *ledger, const struct record *record);
