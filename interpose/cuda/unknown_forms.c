/* The signature is not known, so a stand-in takes and passes every register that can hold an
 * argument, and more of the stack than any CUDA function uses. All of them return a status. */
#include "interpose/cuda/unknown_forms.h"

#include <stdatomic.h>

#include "common/base/text.h"
#include "interpose/base/loader.h"
#include "interpose/cuda/backend.h"
#include "interpose/events/on_memory.h"

#define EIGHT(type, name)                                                               \
    type name##0, type name##1, type name##2, type name##3, type name##4, type name##5, \
        type name##6, type name##7
#define PARAMETERS EIGHT(uint64_t, a), EIGHT(uint64_t, b), EIGHT(uint64_t, c), EIGHT(double, d)
#define ARGUMENTS EIGHT(, a), EIGHT(, b), EIGHT(, c), EIGHT(, d)

#define SLOTS(X) \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define DECLARE(slot) static int stand_in_##slot(PARAMETERS);
#define ADDRESS(slot) stand_in_##slot,
SLOTS(DECLARE)
static void *const stand_ins[] = {SLOTS(ADDRESS)};

static struct form {
    _Atomic(void *) target;
    _Atomic enum hook like;
} forms[COUNT(stand_ins)];

__attribute__((noinline)) static int run(const struct form *form, PARAMETERS)
{
    int (*target)(PARAMETERS) = form->target;
    if (thread.is_inside)
        return target(ARGUMENTS);
    struct call call;
    call_begin(&call, &cuda_backend, &hooks[form->like].function, (void *)target);
    thread_step_out(&call.visit);
    call.status = target(ARGUMENTS);
    thread_step_in(&call.visit);
    if (!call.status && hooks[form->like].is_effective)
        hook_registry_miss(form->like);
    on_return(&call, call.status == CU_DEINITIALIZED);
    hook_registry_note_misses();
    return call_end(&call);
}

#define DEFINE(slot)                         \
    static int stand_in_##slot(PARAMETERS)   \
    {                                        \
        return run(&forms[slot], ARGUMENTS); \
    }
SLOTS(DEFINE)

void *unknown_forms_wrap(enum hook like, void *target)
{
    if (!target || loader_is_tracer(target))
        return target;
    for (size_t slot = 0; slot < COUNT(forms); slot++) {
        void *taken = NULL;
        if (atomic_compare_exchange_strong(&forms[slot].target, &taken, target) ||
            taken == target) {
            forms[slot].like = like;
            return stand_ins[slot];
        }
    }
    hook_registry_miss(like);
    return target;
}
