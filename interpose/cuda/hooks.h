/* The hooks as data, and the wrappers that stand in for real functions. Safe from any thread. */
#pragma once

#include <stdbool.h>

#include "interpose/cuda/hook_table.h"

#define HOOK_DRIVER_ID(base, suffix, ...) HOOK_##base##suffix,
#define HOOK_DRIVER_IDS(base, suffix, ...) HOOK_##base##suffix, HOOK_##base##suffix##_ptsz,
#define HOOK_RUNTIME_ID(name, ...) HOOK_##name,
#define HOOK_RUNTIME_IDS(name, ...) HOOK_##name, HOOK_##name##_ptsz,
enum hook {
    HOOKS(HOOK_DRIVER_ID, HOOK_DRIVER_IDS, HOOK_RUNTIME_ID, HOOK_RUNTIME_IDS) HOOK_COUNT
};

/* A process can hold several runtimes, each with its own copy of a function. */
enum {
    HOOK_SLOTS = 4
};

extern const struct hook_row {
    const char *name; /* as exported */
    const char *base; /* as cuGetProcAddress knows it; NULL for the runtime's */
    int since_version;
    bool is_per_thread;
    void *wrappers[HOOK_SLOTS];
} hooks[HOOK_COUNT];

/* Returns a wrapper that calls `target`. Returns `target` itself if it is NULL or already a
 * wrapper, or if the slots are used up, which the trace then admits. */
void *hooks_wrap(enum hook hook, void *target);
