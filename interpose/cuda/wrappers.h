/* The functions that stand in for CUDA's. Safe from any thread. */
#pragma once

#include "interpose/cuda/hook_registry.h"

/* Returns a wrapper that calls `target`. Returns `target` itself if it is NULL or already a
 * wrapper, or if the hook's wrappers are used up, which the trace then admits. */
void *wrappers_wrap(enum hook hook, void *target);

/* Whether the object at `path` is CUDA's driver. Under WSL that is a shim that looks up the real
 * one's functions, which must not be wrapped again. */
bool wrappers_is_driver(const char *path);
