/* SIM_INTEGRATED: the first GPU has no memory of its own, as on a Jetson or a DGX Spark. */
#ifndef SIM_INTEGRATED_H
#define SIM_INTEGRATED_H

#include <stdbool.h>
#include <stdint.h>

bool integrated_is(int gpu);

/* What the host's programs use of that memory, and what its file cache would, given room. */
uint64_t integrated_programs_bytes(void);
uint64_t integrated_file_cache_bytes(void);

/* Rewrites the file that SIM_MEMINFO names, if any, as the kernel would show it. */
void integrated_publish(uint64_t total_bytes, uint64_t free_bytes, uint64_t available_bytes);

#endif
