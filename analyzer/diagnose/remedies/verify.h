/* Holds the interrupted work, edited, against the room that it had. */
#pragma once

#include "analyzer/diagnose/account.h"

/* What would still have to be freed, with a margin for the allocator's waste and for the forecast's
 * error. 0 if it fits. */
uint64_t verify_missing_bytes(const struct account *account, struct edit edit);

/* How much lower the work's peak is under the edit. */
uint64_t verify_saved_bytes(const struct account *account, struct edit edit);

/* `cut` points into `edit`. Returns the largest share that can be kept, to two figures, or 0 if
 * none fits. */
double verify_largest_share(const struct account *account, struct edit *edit, double *cut);

/* Rounds a share down to two figures. */
double verify_rounded(double share);
