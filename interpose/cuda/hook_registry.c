/* Expands the hook table into rows, and remembers misses. */
#include "interpose/cuda/hook_registry.h"

#include "interpose/base/at_fork.h"
#include "interpose/base/state.h"
#include "interpose/journal/journal.h"

#define ROW(name, base, since, is_per_thread, work) \
    {{#name, is_per_thread, 0}, base, since, sizeof(work) > 1},
#define DRIVER_ROW(base, suffix, since, parameters, arguments, before, after) \
    ROW(base##suffix, #base, since, false, #before #after)
#define DRIVER_ROWS(base, suffix, since, parameters, arguments, before, after) \
    ROW(base##suffix, #base, since, false, #before #after)                     \
    ROW(base##suffix##_ptsz, #base, since, true, #before #after)
#define RUNTIME_ROW(name, ...) ROW(name, NULL, 0, false, "")
#define RUNTIME_ROWS(name, ...) ROW(name, NULL, 0, false, "") ROW(name##_ptsz, NULL, 0, true, "")

struct hook_row hooks[] = {HOOKS(DRIVER_ROW, DRIVER_ROWS, RUNTIME_ROW, RUNTIME_ROWS)};

enum {
    NOT_MISSED,
    MISSED,
    MISSED_AND_NOTED
};
static _Atomic uint8_t misses[HOOK_COUNT];
static _Atomic bool has_new_miss;

void hook_registry_miss(enum hook hook)
{
    uint8_t not_missed = NOT_MISSED;
    if (atomic_compare_exchange_strong(&misses[hook], &not_missed, MISSED))
        has_new_miss = true;
}

bool hook_registry_has_missed(enum hook hook)
{
    return misses[hook] != NOT_MISSED;
}

void hook_registry_note_misses(void)
{
    if (!has_new_miss || !state_is_tracing())
        return;
    has_new_miss = false;
    for (enum hook hook = 0; hook < HOOK_COUNT; hook++) {
        uint8_t missed = MISSED;
        if (atomic_compare_exchange_strong(&misses[hook], &missed, MISSED_AND_NOTED))
            journal_note(true, "the program uses a form of %s that the tracer cannot follow",
                         hooks[hook].base);
    }
}

static void forget_name_ids(void)
{
    for (enum hook hook = 0; hook < HOOK_COUNT; hook++)
        hooks[hook].function.name_id = 0;
}
AT_FORK_CALL(forget_name_ids);
