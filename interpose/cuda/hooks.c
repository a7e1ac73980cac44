/* Expands the hook table into wrappers and exported symbols. */
#include "interpose/cuda/hooks.h"

#include <stdatomic.h>

#include "interpose/base/loader.h"
#include "interpose/cuda/lookup.h"
#include "interpose/events/call.h"
#include "interpose/events/events.h"

static _Atomic(void *) slots[HOOK_COUNT][HOOK_SLOTS];

/* The one body of a hook. The wrappers and exports below differ only in the target that they pass,
 * through a variable of the thread's since a parameter list cannot be added to. */
static _Thread_local void *target_of_call __attribute__((tls_model("initial-exec")));

#define BODY(name, parameters, arguments, before, after)             \
    __attribute__((noinline)) static int run_##name parameters       \
    {                                                                \
        struct call call[1];                                         \
        int(*target) parameters = (int(*) parameters)target_of_call; \
        if (!target)                                                 \
            return CALL_HAS_NO_TARGET;                               \
        if (thread.is_inside)                                        \
            return target arguments;                                 \
        call_begin(call, HOOK_##name, (void *)target);               \
        before;                                                      \
        thread_step_out(&call->visit);                               \
        call->status = target arguments;                             \
        thread_step_in(&call->visit);                                \
        after;                                                       \
        return call_end(call);                                       \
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

#define ROW(name, base, since, is_per_thread) \
    {#name,                                   \
     base,                                    \
     since,                                   \
     is_per_thread,                           \
     {wrap_##name##_0, wrap_##name##_1, wrap_##name##_2, wrap_##name##_3}},
#define DRIVER_ROW(base, suffix, since, ...) ROW(base##suffix, #base, since, false)
#define DRIVER_ROWS(base, suffix, since, ...) \
    ROW(base##suffix, #base, since, false) ROW(base##suffix##_ptsz, #base, since, true)
#define RUNTIME_ROW(name, ...) ROW(name, NULL, 0, false)
#define RUNTIME_ROWS(name, ...) ROW(name, NULL, 0, false) ROW(name##_ptsz, NULL, 0, true)

const struct hook_row hooks[] = {HOOKS(DRIVER_ROW, DRIVER_ROWS, RUNTIME_ROW, RUNTIME_ROWS)};

void *hooks_wrap(enum hook hook, void *target)
{
    if (!target || loader_is_tracer(target))
        return target;
    for (int slot = 0; slot < HOOK_SLOTS; slot++) {
        void *taken = NULL;
        if (atomic_compare_exchange_strong(&slots[hook][slot], &taken, target) || taken == target)
            return hooks[hook].wrappers[slot];
    }
    if (hooks[hook].base) /* the driver's hook will see what a runtime's would have */
        call_miss_hook(hook);
    return target;
}
