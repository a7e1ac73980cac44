/* One hooked call, from entry to return.
 *
 * A runtime call reaches the driver's hooks too, and must count once. The innermost hook that sees
 * an effect records it, under the name of the outermost call; an outer hook records only what no
 * inner one did. */
#pragma once

#include "interpose/base/thread.h"
#include "interpose/cuda/hooks.h"

/* What an export returns if the real function is nowhere: "not initialised" to both libraries. */
enum {
    CALL_HAS_NO_TARGET = 3
};

enum effect {
    EFFECT_ALLOC = 1,
    EFFECT_FAILURE = 2,
    EFFECT_READING = 4,
    EFFECT_CAPTURE = 8,
    EFFECT_RESET = 16,
};

struct call {
    enum hook hook;
    void *target;
    int status;
    int device; /* for a hook that must ask before the call */
    struct visit visit;
    uint8_t outer_effects;
    bool has_recorded_free;
};

/* Steps into the tracer; call_end steps out, and returns the status. */
void call_begin(struct call *call, enum hook hook, void *target);
int call_end(struct call *call);

static inline bool call_is_outermost(const struct call *call)
{
    return thread.outer_call == (uintptr_t)call;
}

/* Returns true if this hook is the one to record `effect`, starting the trace if need be. */
bool call_claim(enum effect effect);

/* The string id of the outermost call's name. */
uint32_t call_name(void);

/* The program holds a pointer to this function that the tracer could not wrap. */
void call_miss_hook(enum hook hook);
bool call_has_missed(enum hook hook);

/* Returns 0 while a hooked call is under way, and otherwise a number that each call changes. */
uint64_t call_activity(void);

void call_forget(void);
