/* Divides a long trace into epochs, any of which can later be dropped: each opens with a state of
 * all that is live, and its definitions are written twice. For the writer's thread. */
#pragma once

#include "common/ledger/ledger.h"

/* Returns false without memory. */
bool epochs_set_up(uint64_t cap_bytes);

/* Takes each record, in order. */
void epochs_see(const struct record *record);

/* Call when a chunk of events is stored, and its records up to `position` have been seen by this
 * module and by `ledger`. Returns whether an epoch began. */
bool epochs_after_chunk(const struct ledger *ledger, uint64_t position);
