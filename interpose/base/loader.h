/* Finds symbols and objects through the dynamic loader, past the tracer's own dlsym.
 *
 * Any thread may call, holding none of the tracer's locks. A miss is never remembered, since the
 * library may be loaded later, and leaves nothing for dlerror. `version` may be NULL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef void *dlsym_function(void *handle, const char *name);

/* The dlsym that the program would have called without the tracer. */
dlsym_function *loader_next_dlsym(void);

/* dlsym or dlvsym, as called from the tracer. */
void *loader_find(void *handle, const char *name, const char *version);

/* dlopen, with forks held off: it, or whatever wraps it, may lock the loader's list. */
void *loader_open(const char *library, int mode);

/* Looks in a loaded library and its dependencies; a hit keeps the library loaded. */
void *loader_find_in(const char *library, const char *name, const char *version);

/* Looks in the object that holds `address`, and its dependencies. */
void *loader_find_near(const void *address, const char *name, const char *version);

/* Looks in every loaded object but the tracer, also those opened RTLD_LOCAL. */
void *loader_find_anywhere(const char *name, const char *version);

/* Keeps the object that holds `address` loaded for good. */
void loader_pin(const void *address);

/* The path of the object that holds `address`, or "". */
const char *loader_path_of(const void *address);

/* Whether a search for `name` from after the object that holds `address` gets as far as the tracer.
 */
bool loader_tracer_is_next(const void *address, const char *name);

struct span {
    uintptr_t start, end;
};

/* The addresses of the object that holds `address`. */
struct span loader_span_of(const void *address);

/* From the linker: the tracer's first byte, and the end of its code. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

static inline bool loader_is_tracer(const void *address)
{
    return (uintptr_t)address - (uintptr_t)__ehdr_start <
           (uintptr_t)__etext - (uintptr_t)__ehdr_start;
}

/* How many objects have ever been loaded and unloaded. */
struct loader_counts {
    uint64_t loads, unloads;
};
struct loader_counts loader_counts(void);

/* Changes when an address may have changed its meaning, as a library was unloaded. It takes the
 * loader's lock only while a dlclose is under way. */
uint64_t loader_generation(void);
