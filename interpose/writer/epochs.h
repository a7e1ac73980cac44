/* Makes each epoch one that can be dropped: it opens with a state of all that is live, and its
 * definitions are written twice. Cuts an epoch into stretches that can be skipped: each opens with
 * a state too, and ends with a summary. For the writer's thread. */
#pragma once

#include "common/ledger/ledger.h"

/* Returns false without memory. */
bool epochs_set_up(void);

/* Takes each record, in order. */
void epochs_see(const struct record *record);

/* Call when a chunk of events of that size is in the backlog, and its records up to `position` have
 * been seen by this module and by `ledger`. Returns whether an epoch began. */
bool epochs_after_chunk(struct ledger *ledger, uint64_t position, size_t chunk_bytes,
                        uint64_t cap_bytes);
