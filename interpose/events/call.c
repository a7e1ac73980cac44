/* Keeps track of hooks that run inside one another. */
#include "interpose/events/call.h"

#include "interpose/base/state.h"
#include "interpose/observe/observe.h"
#include "interpose/session/session.h"
#include "interpose/stacks/intern.h"

void call_begin(struct call *call, const struct gpu_backend *backend,
                struct hooked_function *function, void *target)
{
    *call = (struct call){backend, function, target, .outer_effects = thread.effects};
    thread_step_in(&call->visit);
    /* An outer call that is not higher on the stack was left by a longjmp or an exception. */
    if ((uintptr_t)call >= thread.outer_call) {
        if (!thread.outer_call)
            sharded_counter_add(&state_calls_begun, 1);
        thread.outer_call = (uintptr_t)call;
        thread.outer_function = function;
        thread.freeing = 0;
    }
    thread.effects = 0;
}

int call_end(struct call *call)
{
    if (thread.is_look_due)
        observe_settings();
    thread.effects |= call->outer_effects;
    if (call_is_outermost(call)) {
        thread.outer_call = 0;
        sharded_counter_add(&state_calls_ended, 1);
    }
    thread_step_out(&call->visit);
    return call->status;
}

bool call_claim(enum effect effect)
{
    bool is_recorded = thread.effects & effect;
    thread.effects |= effect;
    return !is_recorded && session_start();
}

uint32_t call_name(void)
{
    struct hooked_function *function = thread.outer_function;
    if (!function->name_id)
        function->name_id = intern_string(function->name);
    return function->name_id;
}
