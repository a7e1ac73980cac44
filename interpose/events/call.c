/* Keeps track of hooks that run inside one another. */
#include "interpose/events/call.h"

#include <stdatomic.h>
#include <string.h>

#include "interpose/base/sharded_counter.h"
#include "interpose/cuda/driver.h"
#include "interpose/events/events.h"
#include "interpose/journal/journal.h"
#include "interpose/session/session.h"
#include "interpose/stacks/intern.h"

static _Atomic uint32_t name_ids[HOOK_COUNT];

/* Look-ups come before the trace starts, so a miss waits here to be recorded. */
enum {
    NOT_MISSED,
    MISSED,
    MISSED_AND_NOTED
};
static _Atomic uint8_t misses[HOOK_COUNT];
static _Atomic bool has_new_miss;

static struct tally begun, ended; /* outermost calls */

void call_begin(struct call *call, enum hook hook, void *target)
{
    *call = (struct call){.hook = hook, .target = target, .outer_effects = thread.effects};
    thread_step_in(&call->visit);
    /* An outer call that is not higher on the stack was left by a longjmp or an exception. */
    if ((uintptr_t)call >= thread.outer_call) {
        if (!thread.outer_call)
            tally_add(&begun, 1);
        thread.outer_call = (uintptr_t)call;
        thread.outer_hook = (uint16_t)hook;
        thread.freeing = 0;
    }
    thread.effects = 0;
}

static void note_misses(void)
{
    has_new_miss = false;
    for (enum hook hook = 0; hook < HOOK_COUNT; hook++) {
        uint8_t missed = MISSED;
        if (atomic_compare_exchange_strong(&misses[hook], &missed, MISSED_AND_NOTED))
            journal_note(true, "the program uses a form of %s that the tracer cannot follow",
                         hooks[hook].base);
    }
}

int call_end(struct call *call)
{
    /* A free that comes too late in the process's exit fails, but is no leak. */
    if (call->has_recorded_free && call->status && call->status != CU_DEINITIALIZED)
        journal_append(&(struct record){.type = VLMT_FREE_FAILED});
    if (call->has_recorded_free)
        thread.freeing = 0;
    if (call->status == CUDA_OUT_OF_MEMORY && call_is_outermost(call))
        events_failure(call, (struct request){VLMT_UNSIZED, 0, driver_device(), NULL});
    if (has_new_miss && tracer_is_on())
        note_misses();

    thread.effects |= call->outer_effects;
    if (call_is_outermost(call)) {
        thread.outer_call = 0;
        tally_add(&ended, 1);
    }
    thread_step_out(&call->visit);
    return call->status;
}

bool call_claim(enum effect effect)
{
    bool is_recorded = thread.effects & effect;
    thread.effects |= effect;
    return !is_recorded && tracer_start();
}

uint32_t call_name(void)
{
    _Atomic uint32_t *id = &name_ids[thread.outer_hook];
    if (!*id)
        *id = intern_string(hooks[thread.outer_hook].name);
    return *id;
}

void call_miss_hook(enum hook hook)
{
    uint8_t not_missed = NOT_MISSED;
    if (atomic_compare_exchange_strong(&misses[hook], &not_missed, MISSED))
        has_new_miss = true;
}

bool call_has_missed(enum hook hook)
{
    return misses[hook] != NOT_MISSED;
}

uint64_t call_activity(void)
{
    uint64_t count = tally_sum(&ended);
    return tally_sum(&begun) == count ? count + 1 : 0;
}

void call_forget(void)
{
    memset(&begun, 0, sizeof begun);
    memset(&ended, 0, sizeof ended);
    memset((void *)name_ids, 0, sizeof name_ids);
}
