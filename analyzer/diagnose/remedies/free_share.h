/* The start-up remedies of an engine that does not measure its own work, and gives its KV cache a
 * fraction of what is free. Room made for the weights is of no use unless that fraction suits. */
#pragma once

#include "analyzer/diagnose/remedies/advice.h"

/* Returns false if the advice is not one for these. If not, `is_given` says whether it has a fix.
 */
bool free_share_decides(struct advice *advice, bool *is_given);

/* Whether such an engine, with this much beside its weights, could hold a cache and work too. */
bool free_share_is_enough(uint64_t left_bytes);
