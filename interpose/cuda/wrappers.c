/* Expands the hook table into wrappers and exported symbols. */
#include "interpose/cuda/wrappers.h"

#include <stdatomic.h>

#include "common/base/text.h"
#include "interpose/base/loader.h"
#include "interpose/cuda/backend.h"
#include "interpose/cuda/lookup.h"
#include "interpose/cuda/on_arrays.h"
#include "interpose/cuda/on_contexts.h"
#include "interpose/cuda/on_graphs.h"
#include "interpose/cuda/on_pools.h"
#include "interpose/events/on_memory.h"
#include "interpose/events/on_readings.h"

enum {
    /* A process can hold several runtimes, each with its own copy of a function. */
    SLOT_COUNT = 4,
    /* What an export returns if the real function is nowhere: "not initialised" to both libraries.
     */
    NO_TARGET = 3,
};
_Static_assert(VLMT_OUT_OF_MEMORY == 2, "the driver's and the runtime's code needs no translation");

static _Atomic(void *) slots[HOOK_COUNT][SLOT_COUNT];

static void wrap_answer(void **out, enum hook hook)
{
    if (hook != HOOK_COUNT)
        *out = wrappers_wrap(hook, *out);
}

static int finish(struct call *call)
{
    on_return(call, call->status == CU_DEINITIALIZED);
    hook_registry_note_misses();
    return call_end(call);
}

/* The one body of a hook. The wrappers and exports below differ only in the target that they pass,
 * through a variable of the thread's since a parameter list cannot be added to. */
static _Thread_local void *target_of_call __attribute__((tls_model("initial-exec")));

#define BODY(name, parameters, arguments, before, after)                               \
    __attribute__((noinline)) static int run_##name parameters                         \
    {                                                                                  \
        struct call call[1];                                                           \
        int(*target) parameters = (int(*) parameters)target_of_call;                   \
        if (!target)                                                                   \
            return NO_TARGET;                                                          \
        if (thread.is_inside)                                                          \
            return target arguments;                                                   \
        call_begin(call, &cuda_backend, &hooks[HOOK_##name].function, (void *)target); \
        before;                                                                        \
        thread_step_out(&call->visit);                                                 \
        call->status = target arguments;                                               \
        thread_step_in(&call->visit);                                                  \
        after;                                                                         \
        return finish(call);                                                           \
    }

#define WRAPPER(name, slot, parameters, arguments) \
    static int wrap_##name##_##slot parameters     \
    {                                              \
        target_of_call = slots[HOOK_##name][slot]; \
        return run_##name arguments;               \
    }

/* Every export is a non-default version, which a linked call binds to but dlsym does not see: a
 * program that probes for CUDA must not find the tracer instead. See exports.map. */
#define EXPORT(name, tag, node, version, parameters, arguments)                                 \
    EXPORTED int export_##name##_##tag parameters;                                              \
    EXPORTED int export_##name##_##tag parameters                                               \
    {                                                                                           \
        static _Atomic(void *) cached;                                                          \
        void *target = cached;                                                                  \
        target_of_call =                                                                        \
            target ? target                                                                     \
                   : lookup_export(HOOK_##name, version, &cached, __builtin_return_address(0)); \
        return run_##name arguments;                                                            \
    }                                                                                           \
    __asm__(".symver export_" #name "_" #tag ", " #name "@" node);

#define HOOK(name, parameters, arguments, before, after) \
    BODY(name, parameters, arguments, before, after)     \
    WRAPPER(name, 0, parameters, arguments)              \
    WRAPPER(name, 1, parameters, arguments)              \
    WRAPPER(name, 2, parameters, arguments)              \
    WRAPPER(name, 3, parameters, arguments)              \
    EXPORT(name, any, "VLMTRACE_UNVERSIONED", NULL, parameters, arguments)

#define DRIVER(base, suffix, since, ...) HOOK(base##suffix, __VA_ARGS__)
#define DRIVER_P(base, suffix, since, ...) \
    HOOK(base##suffix, __VA_ARGS__) HOOK(base##suffix##_ptsz, __VA_ARGS__)
#define RUNTIME(name, parameters, arguments, before, after)       \
    HOOK(name, parameters, arguments, before, after)              \
    EXPORT(name, 11, CUDART_11, CUDART_11, parameters, arguments) \
    EXPORT(name, 12, CUDART_12, CUDART_12, parameters, arguments) \
    EXPORT(name, 13, CUDART_13, CUDART_13, parameters, arguments)
#define RUNTIME_P(name, ...) RUNTIME(name, __VA_ARGS__) RUNTIME(name##_ptsz, __VA_ARGS__)

HOOKS(DRIVER, DRIVER_P, RUNTIME, RUNTIME_P)

#define ROW(name, ...) {wrap_##name##_0, wrap_##name##_1, wrap_##name##_2, wrap_##name##_3},
#define ROWS(name, ...) ROW(name, ) ROW(name##_ptsz, )
#define DRIVER_ROW(base, suffix, ...) ROW(base##suffix, )
#define DRIVER_ROWS(base, suffix, ...) ROWS(base##suffix, )

static void *const wrappers[HOOK_COUNT][SLOT_COUNT] = {HOOKS(DRIVER_ROW, DRIVER_ROWS, ROW, ROWS)};

void *wrappers_wrap(enum hook hook, void *target)
{
    if (!target || loader_is_tracer(target))
        return target;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        void *taken = NULL;
        if (atomic_compare_exchange_strong(&slots[hook][slot], &taken, target) || taken == target)
            return wrappers[hook][slot];
    }
    if (hooks[hook].base) /* the driver's hook will see what a runtime's would have */
        hook_registry_miss(hook);
    return target;
}

bool wrappers_is_driver(const char *path)
{
    return text_matches("libcuda.so*", text_base_name(path));
}
