/* Reads the host's memory, and the limit of this process's control group. */
#pragma once

#include "common/format/record.h"

/* Returns a host record. A figure that cannot be read is 0. */
struct record host_read(void);
