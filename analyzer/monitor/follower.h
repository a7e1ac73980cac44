/* Follows the launches under some paths as they come and go: all that run, those that ended in the
 * last minute, and else the latest. It frees all that was kept in the arena since it was made. */
#pragma once

#include "analyzer/monitor/readings.h"

/* If it `is_lasting`, a launch that has ended holds nothing. If not, it is shown as it last stood.
 * The paths need not exist yet. */
struct follower *follower_new(char *const *paths, size_t count, bool is_lasting);

/* Reads what is new. The result is valid until the next call. */
const struct readings *follower_read(struct follower *follower);
