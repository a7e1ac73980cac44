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

/* Whether the tracer comes straight after the object that holds `address`, in search order. */
bool loader_tracer_follows(const void *address);

struct span {
    uintptr_t start, end;
};

/* The addresses of the object that holds `address`. */
struct span loader_span_of(const void *address);
bool loader_is_tracer(const void *address);

/* How many objects have ever been loaded and unloaded. */
struct loader_counts {
    uint64_t loads, unloads;
};
struct loader_counts loader_counts(void);
