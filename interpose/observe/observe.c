/* Says when to look, and records the settings and figures that have changed. */
#include "interpose/observe/observe.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/text.h"
#include "common/format/phase.h"
#include "interpose/base/at_fork.h"
#include "interpose/base/os.h"
#include "interpose/base/state.h"
#include "interpose/base/thread.h"
#include "interpose/journal/journal.h"
#include "interpose/observe/input.h"
#include "interpose/observe/look.h"
#include "interpose/stacks/intern.h"
#include "interpose/stacks/python/python.h"
#include "interpose/stacks/stacks.h"

enum {
    SETTINGS_AND_FACTS = (2 << YIELD_FACT) - 1,
    MAX_FACTS = 4096, /* of one process: a trace never drops them */
    LOOK_COST_US = 100 * MILLISECOND_US,
    LOOK_BURST_US = 30 * SECOND_US,
};

static struct {
    pthread_mutex_t lock;
    json_t *recorded;
    size_t fact_count;
    _Atomic uint64_t settings_debt_us, input_debt_us, failure_debt_us, exception_debt_us;
    _Atomic(const void *) starting_thread; /* its state */
    _Atomic bool is_ready;
} observer;
AT_FORK_RESET(observer);

static void record_fact(const char *key, const json_t *value)
{
    char *text;
    if (observer.fact_count++ == MAX_FACTS) /* what it has recorded would go stale */
        journal_append_text(VLMT_INFO, "fact=forget");
    if (observer.fact_count > MAX_FACTS ||
        asprintf(&text, "%s=%s", key, json_is_null(value) ? "null" : json_string_value(value)) < 0)
        return;
    journal_append_text(VLMT_INFO, text);
    free(text);
}

static void record_changes(json_t *found)
{
    const char *key;
    json_t *value;
    pthread_mutex_lock(&observer.lock);
    observer.recorded = observer.recorded ? observer.recorded : json_object();
    json_object_foreach(found, key, value)
    {
        if (!json_equal(value, json_object_get(observer.recorded, key)) &&
            !json_object_set(observer.recorded, key, value))
            record_fact(key, value);
    }
    observer.is_ready = json_object_get(observer.recorded, "fact=is-ready") != NULL;
    json_decref(found);
    pthread_mutex_unlock(&observer.lock);
}

/* A program may make new stacks, larger inputs, failures or exceptions without end. */
static bool may_look(_Atomic uint64_t *shared_debt_us)
{
    uint64_t debt_us = *shared_debt_us;
    bool is_allowed = os_rate_allows(&debt_us, os_monotonic_us(), LOOK_COST_US, LOOK_BURST_US);
    *shared_debt_us = debt_us;
    return is_allowed;
}

static json_t *look_here(unsigned uses, unsigned yields)
{
    const void *top = python_top_frame();
    return top ? look_take((struct look){python_interpreter(), top, .uses = uses, .yields = yields})
               : NULL;
}

void observe_settings(void)
{
    bool is_new_stack = thread.is_look_due;
    thread.is_look_due = false;
    if (!state_is_tracing() || (is_new_stack && !may_look(&observer.settings_debt_us)))
        return;
    json_t *found = look_here(PLACE_HAS_SETTINGS, SETTINGS_AND_FACTS);
    if (json_object_get(found, "fact=is-starting"))
        observer.starting_thread = python_interpreter()->thread_state();
    record_changes(found);
}

void observe_readiness(void)
{
    if (observer.starting_thread && !observer.is_ready)
        record_changes(
            look_take((struct look){python_interpreter(), .thread_state = observer.starting_thread,
                                    .uses = PLACE_HAS_READINESS, .yields = SETTINGS_AND_FACTS}));
}

static void with_input(void (*use)(const json_t *found))
{
    json_t *found = look_here(PLACE_HAS_INPUT, 1 << YIELD_INPUT);
    use(found);
    json_decref(found);
}

static void see_if_encoded(uint32_t stack)
{
    if (thread.is_encoding && !stacks_entry(stack).is_encoding)
        input_succeed();
}

void observe_tensor(uint32_t stack, uint64_t bytes)
{
    if (thread.is_look_due)
        observe_settings();
    see_if_encoded(stack);
    if (stacks_see_encoding(stack, bytes) && may_look(&observer.input_debt_us))
        with_input(input_see);
}

void observe_failed_input(uint32_t stack)
{
    see_if_encoded(stack);
    if (may_look(&observer.failure_debt_us))
        with_input(input_record_failure);
    thread.is_encoding = false;
    stacks_forget_encodings();
}

enum refusal observe_refusal(const struct interpreter *in, const void *traceback)
{
    const void *last = traceback;
    while (POINTER(last, TRACEBACK_NEXT))
        last = POINTER(last, TRACEBACK_NEXT);
    const void *code = code_of(in, frame_of_traceback(in, last));
    const char *function = ascii_of(in, POINTER(code, in->layout.code_name));
    bool may_refuse = false;
    FOR_PLACES (place)
        may_refuse |= place->uses & PLACE_HAS_REFUSAL && text_matches(place->functions, function);
    if (!may_refuse)
        return REFUSAL_NONE;
    json_t *found = look_take((struct look){in, .traceback = last, .uses = PLACE_HAS_REFUSAL,
                                            .yields = 1 << YIELD_REFUSAL});
    const char *name = json_string_value(json_object_get(found, "refusal=refusal"));
    int refusal = name ? name_index(refusal_names, REFUSAL_COUNT, name) : -1;
    json_decref(found);
    return refusal < 0 ? REFUSAL_NONE : refusal;
}

void observe_exception(const struct interpreter *in, const void *exception, enum refusal refusal)
{
    const void *traceback = POINTER(exception, in->layout.exception_traceback);
    if (!refusal && !may_look(&observer.exception_debt_us))
        return;
    record_changes(look_take((struct look){in, .traceback = traceback, .uses = PLACE_HAS_SETTINGS,
                                           .yields = SETTINGS_AND_FACTS}));
    JOURNAL(VLMT_RAISE, raise, intern_string(POINTER(POINTER(exception, OBJECT_TYPE), TYPE_NAME)),
            python_intern_traceback(traceback), refusal);
}
