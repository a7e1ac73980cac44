/* Keeps the folder of traces under its cap, so that a crash loop cannot fill the disk. */
#pragma once

#include <stdint.h>

/* Removes the oldest runs: a launch's processes that ran beside one another. It spares any file
 * that is not this user's trace, any run that is under way, and the first and the latest that ran
 * out of memory or ended badly. On a small disk the cap is half of what the folder could take. */
void retention_trim(const char *path, uint64_t cap_bytes);
