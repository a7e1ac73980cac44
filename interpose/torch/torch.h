/* PyTorch's allocator tells its profiler of every tensor and of every failure. The tracer listens
 * in, and passes each report on. */
#pragma once

#include <stdbool.h>

/* Looks for PyTorch in the process. Call from a hook, with none of our locks held. */
void torch_discover(void);

/* Whether it has been seen or found. From any thread. */
bool torch_is_loaded(void);
