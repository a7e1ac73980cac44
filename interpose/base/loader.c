/* Finds symbols and objects through the dynamic loader. */
#include "interpose/base/loader.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "interpose/base/fork_gate.h"
#include "interpose/base/thread.h"

#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

/* The name "dlsym" is the tracer's own hook, so only dlvsym can find glibc's. */
static dlsym_function *glibc_dlsym(void)
{
    static _Atomic(dlsym_function *) function;
    if (!function)
        function = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
    return function;
}

void *loader_find(void *handle, const char *name, const char *version)
{
    void *symbol = version ? dlvsym(handle, name, version) : glibc_dlsym()(handle, name);
    if (!symbol)
        dlerror();
    return symbol;
}

dlsym_function *loader_next_dlsym(void)
{
    static _Atomic(dlsym_function *) function;
    if (!function)
        function = (dlsym_function *)loader_find(RTLD_NEXT, "dlsym", NULL);
    return function;
}

void *loader_open(const char *library, int mode)
{
    fork_gate_enter();
    void *handle = dlopen(library, mode);
    fork_gate_leave();
    if (!handle)
        dlerror();
    return handle;
}

static void *open_loaded(const char *library)
{
    return *library ? loader_open(library, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

static void *find_and_close(const char *library, const char *name, const char *version)
{
    void *handle = open_loaded(library);
    if (!handle)
        return NULL;
    void *symbol = loader_find(handle, name, version);
    /* If the program has closed it meanwhile, its destructors run here, and their calls count. */
    bool was_inside = thread.is_inside;
    thread.is_inside = false;
    fork_gate_enter();
    dlclose(handle);
    fork_gate_leave();
    thread.is_inside = was_inside;
    return loader_is_tracer(symbol) ? NULL : symbol;
}

void *loader_find_in(const char *library, const char *name, const char *version)
{
    void *symbol = find_and_close(library, name, version);
    if (symbol)
        loader_pin(symbol);
    return symbol;
}

static const struct link_map *object_of(const void *address)
{
    Dl_info info;
    struct link_map *object;
    return dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) ? object : NULL;
}

const char *loader_path_of(const void *address)
{
    const struct link_map *object = object_of(address);
    return object ? object->l_name : "";
}

void *loader_find_near(const void *address, const char *name, const char *version)
{
    return find_and_close(loader_path_of(address), name, version);
}

void loader_pin(const void *address)
{
    open_loaded(loader_path_of(address));
}

static void each_object(int (*visit)(struct dl_phdr_info *, size_t, void *), void *argument)
{
    fork_gate_enter();
    dl_iterate_phdr(visit, argument);
    fork_gate_leave();
}

static int list_path(struct dl_phdr_info *object, size_t size, void *list)
{
    (void)size;
    fwrite(object->dlpi_name, 1, strlen(object->dlpi_name) + 1, list);
    return 0;
}

void *loader_find_anywhere(const char *name, const char *version)
{
    /* The paths are copied first: dlopen inside dl_iterate_phdr can deadlock. */
    char *paths;
    size_t size;
    FILE *list = open_memstream(&paths, &size);
    if (!list)
        return NULL;
    each_object(list_path, list);
    fclose(list);

    void *symbol = NULL;
    for (size_t at = 0; paths && at < size && !symbol; at += strlen(paths + at) + 1)
        symbol = loader_find_in(paths + at, name, version);
    free(paths);
    return symbol;
}

bool loader_tracer_is_next(const void *address, const char *name)
{
    const struct link_map *object = object_of(address), *tracer = object_of(__ehdr_start);
    const struct link_map *before = tracer;
    while (before && before != object)
        before = before->l_prev;
    if (!before || object == tracer)
        return false;
    /* Objects before the tracer were loaded with the program, and stay. */
    for (object = object->l_next; object != tracer; object = object->l_next)
        if (object_of(find_and_close(object->l_name, name, NULL)) == object)
            return false;
    return true;
}

static int find_span(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct span *wanted = argument, span = {UINTPTR_MAX, 0};
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && start < span.start)
            span.start = start;
        if (segment->p_type == PT_LOAD && start + segment->p_memsz > span.end)
            span.end = start + segment->p_memsz;
    }
    if (wanted->start < span.start || wanted->start >= span.end)
        return 0;
    *wanted = span;
    return 1;
}

struct span loader_span_of(const void *address)
{
    struct span span = {(uintptr_t)address, (uintptr_t)address};
    each_object(find_span, &span);
    return span;
}

static int read_counts(struct dl_phdr_info *object, size_t size, void *counts)
{
    (void)size;
    *(struct loader_counts *)counts = (struct loader_counts){object->dlpi_adds, object->dlpi_subs};
    return 1;
}

struct loader_counts loader_counts(void)
{
    struct loader_counts counts = {0};
    each_object(read_counts, &counts);
    return counts;
}

static _Atomic unsigned closes_under_way;
static _Atomic uint64_t known_unloads;

uint64_t loader_generation(void)
{
    return closes_under_way ? loader_counts().unloads : known_unloads;
}

/* Unlike dlopen, this does not depend on who calls. */
EXPORTED int dlclose(void *handle)
{
    static _Atomic(int (*)(void *)) next;
    if (!next)
        next = (int (*)(void *))loader_find(RTLD_NEXT, "dlclose", NULL);
    closes_under_way++;
    int result = atomic_load(&next)(handle);
    uint64_t unloads = loader_counts().unloads, known = known_unloads;
    while (known < unloads && !atomic_compare_exchange_weak(&known_unloads, &known, unloads))
        continue;
    closes_under_way--;
    return result;
}
