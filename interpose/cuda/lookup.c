/* Finds the real function behind an export, and the hook for an answer of CUDA's own look-ups. */
#include "interpose/cuda/lookup.h"

#include <dlfcn.h>
#include <string.h>

#include "common/base/text.h"
#include "interpose/base/loader.h"
#include "interpose/cuda/unknown_forms.h"

enum {
    OLDEST_RUNTIME = 11080
};

static bool is_in_a_runtime(const void *function, const char *name)
{
    static const char *const versions[] = {CUDART_11, CUDART_12, CUDART_13};
    for (size_t i = 0; i < COUNT(versions); i++)
        if (loader_find_near(function, name, versions[i]) == function)
            return true;
    return false;
}

/* Another preload, such as torch_memory_saver's, defines the name with no version. */
static void *find_globally(const char *name, const char *version)
{
    void *next = loader_find(RTLD_NEXT, name, NULL);
    if (next && version && is_in_a_runtime(next, name))
        return loader_find(RTLD_NEXT, name, version);
    return next;
}

void *lookup_export(enum hook hook, const char *version, _Atomic(void *) *cache, const void *caller)
{
    struct visit visit;
    bool was_inside = thread.is_inside;
    thread_step_in(&visit);

    const char *name = hooks[hook].function.name;
    void *target = find_globally(name, version);
    /* Two plug-ins may each bring a runtime that has no versions. There is only one driver. */
    bool holds_for_all = target || version || hooks[hook].base;
    if (!target)
        target = loader_find_near(caller, name, version);
    if (!target)
        target = loader_find_anywhere(name, version);
    if (!target && version)
        target = loader_find_anywhere(name, NULL);
    if (target && holds_for_all) {
        loader_pin(target);
        *cache = target;
    }

    thread_step_out(&visit);
    thread.is_inside = was_inside;
    return target;
}

/* The driver answers with the newest variant that is no newer than `version`. Returns its hook, or
 * HOOK_COUNT. A _ptsz row follows its twin. */
static enum hook hook_for(const char *base, int version, bool is_per_thread)
{
    enum hook found = HOOK_COUNT;
    for (enum hook hook = 0; hook < HOOK_COUNT; hook++)
        if (hooks[hook].base && hooks[hook].since_version <= version &&
            (is_per_thread || !hooks[hook].function.is_per_thread) &&
            !strcmp(hooks[hook].base, base))
            found = hook;
    return found;
}

static void *ask_again(const struct call *call, const char *name, uint64_t flags, bool has_status)
{
    void *answer = NULL;
    int status;
    if (has_status)
        ((int (*)(const char *, void **, int, uint64_t, int *))call->target)(
            name, &answer, HOOK_NEWEST_VERSION, flags, &status);
    else
        ((int (*)(const char *, void **, int, uint64_t))call->target)(name, &answer,
                                                                      HOOK_NEWEST_VERSION, flags);
    return answer;
}

enum hook on_lookup(struct call *call, const char *name, void **out, int version, uint64_t flags,
                    bool has_status)
{
    if (call->status || !name || !out || !*out)
        return HOOK_COUNT;
    enum hook hook = hook_for(name, version, flags & CU_LOOKUP_PER_THREAD_STREAM);
    if (hook == HOOK_COUNT || version <= HOOK_NEWEST_VERSION ||
        ask_again(call, name, flags, has_status) == *out)
        return hook;
    *out = unknown_forms_wrap(hook, *out);
    return HOOK_COUNT;
}

/* NVIDIA's runtimes ask the driver's hooked resolver, and so already answer with a wrapper. */
enum hook on_runtime_lookup(struct call *call, const char *name, void **out, int version,
                            uint64_t flags)
{
    if (call->status || !name || !out || !*out || version > HOOK_NEWEST_VERSION)
        return HOOK_COUNT;
    bool is_per_thread =
        flags & CU_LOOKUP_PER_THREAD_STREAM || (!flags && call->function->is_per_thread);
    enum hook hook = hook_for(name, version ? version : HOOK_NEWEST_VERSION, is_per_thread);
    bool is_certain = version || hook == hook_for(name, OLDEST_RUNTIME, is_per_thread);
    /* A runtime newer than the table may have been given a variant that was rightly left bare. */
    return hook != HOOK_COUNT && is_certain && !hook_registry_has_missed(hook) ? hook : HOOK_COUNT;
}
