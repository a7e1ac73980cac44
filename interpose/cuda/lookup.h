/* The routes by which a program comes by a CUDA function: the linker, dlsym, and CUDA's own
 * look-ups. Each hands out a wrapper only where the real answer is a function. None starts a
 * trace. */
#pragma once

#include "interpose/cuda/hook_registry.h"

/* The runtimes' symbol versions. */
#define CUDART_11 "libcudart.so.11.0"
#define CUDART_12 "libcudart.so.12"
#define CUDART_13 "libcudart.so.13"

/* Finds what `caller` would have been bound to without the tracer, or NULL. Stores it in *cache if
 * it holds for every caller. */
void *lookup_export(enum hook hook, const char *version, _Atomic(void *) *cache,
                    const void *caller);

/* These two return the hook whose wrapper should take the place of *out, or HOOK_COUNT. */

/* After cuGetProcAddress; `has_status` tells its two signatures apart. It puts a stand-in in *out
 * itself, for a form that no hook has. */
enum hook on_lookup(struct call *call, const char *name, void **out, int version, uint64_t flags,
                    bool has_status);

/* After cudaGetDriverEntryPoint; `version` is 0 if the runtime chose it. */
enum hook on_runtime_lookup(struct call *call, const char *name, void **out, int version,
                            uint64_t flags);
