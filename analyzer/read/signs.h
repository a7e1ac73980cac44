/* What can be told of a launch at a cost that does not grow with its length. These only say whether
 * a replay is worth its time; every verdict comes from one. */
#pragma once

#include "analyzer/read/launch_files.h"

/* Whether it is known how its first process ended. */
bool signs_has_root_ending(const struct launch_files *launch);

/* Whether a header says that a request for memory failed, and was not got over. */
bool signs_has_failure_mark(const struct launch_files *launch);

/* Whether a process that may have died of a failed request has one among its last events, or one
 * that still runs has that mark. */
bool signs_ends_near_failure(const struct launch_files *launch);

/* Whether it has so few events that a replay takes a fraction of a second. */
bool signs_is_short(const struct launch_files *launch);
