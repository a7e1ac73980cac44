/* The hooks as data, and which of them the tracer could not put in place. Safe from any thread. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "interpose/cuda/hook_table.h"
#include "interpose/events/call.h"

#define HOOK_DRIVER_ID(base, suffix, ...) HOOK_##base##suffix,
#define HOOK_DRIVER_IDS(base, suffix, ...) HOOK_##base##suffix, HOOK_##base##suffix##_ptsz,
#define HOOK_RUNTIME_ID(name, ...) HOOK_##name,
#define HOOK_RUNTIME_IDS(name, ...) HOOK_##name, HOOK_##name##_ptsz,
enum hook {
    HOOKS(HOOK_DRIVER_ID, HOOK_DRIVER_IDS, HOOK_RUNTIME_ID, HOOK_RUNTIME_IDS) HOOK_COUNT
};

extern struct hook_row {
    struct hooked_function function;
    const char *base; /* as cuGetProcAddress knows it; NULL for the runtime's */
    int since_version;
    bool is_effective; /* of the driver's: a call that succeeds has something to record */
} hooks[HOOK_COUNT];

/* The hook that is exported as `name`, or HOOK_COUNT. Inline, since a sanitizer calls dlsym before
 * any code of its own making can run. */
static inline enum hook hook_registry_find(const char *name)
{
    enum hook hook = name && name[0] == 'c' && name[1] == 'u' ? 0 : HOOK_COUNT;
    while (hook < HOOK_COUNT && strcmp(hooks[hook].function.name, name) != 0)
        hook++;
    return hook;
}

/* For an export such as cuMemAlloc_v9, the hook of another form of it; or HOOK_COUNT. */
static inline enum hook hook_registry_find_like(const char *name)
{
    const char *suffix = name && name[0] == 'c' && name[1] == 'u' ? strstr(name, "_v") : NULL;
    size_t length = suffix ? (size_t)(suffix - name) : 0;
    enum hook hook = suffix && suffix[2] >= '2' && suffix[2] <= '9' ? 0 : HOOK_COUNT;
    while (hook < HOOK_COUNT && !(hooks[hook].base && !strncmp(hooks[hook].base, name, length) &&
                                  !hooks[hook].base[length]))
        hook++;
    return hook;
}

/* The program has called this function unseen, or holds a pointer by which it may. */
void hook_registry_miss(enum hook hook);
bool hook_registry_has_missed(enum hook hook);

/* Look-ups come before the trace starts, so a miss waits for this to be recorded. */
void hook_registry_note_misses(void);
