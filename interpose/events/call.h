/* One hooked call, from entry to return.
 *
 * A runtime call reaches the driver's hooks too, and must count once. The innermost hook that sees
 * an effect records it, under the name of the outermost call; an outer hook records only what no
 * inner one did. */
#pragma once

#include "interpose/base/gpu_backend.h"
#include "interpose/base/thread.h"

enum effect {
    EFFECT_ALLOC = 1,
    EFFECT_FAILURE = 2,
    EFFECT_READING = 4,
    EFFECT_CAPTURE = 8,
    EFFECT_RESET = 16,
};

struct hooked_function {
    const char *name;   /* as exported */
    bool is_per_thread; /* its default stream is the thread's own */
    _Atomic uint32_t name_id;
};

struct call {
    const struct gpu_backend *backend;
    const struct hooked_function *function;
    void *target;
    int status; /* 0, VLMT_OUT_OF_MEMORY, or another of the vendor's codes */
    int device; /* for a hook that must ask before the call */
    struct visit visit;
    uint8_t outer_effects;
    bool has_recorded_free;
};

/* Steps into the tracer; call_end steps out, and returns the status. */
void call_begin(struct call *call, const struct gpu_backend *backend,
                struct hooked_function *function, void *target);
int call_end(struct call *call);

static inline bool call_is_outermost(const struct call *call)
{
    return thread.outer_call == (uintptr_t)call;
}

/* Returns true if this hook is the one to record `effect`, starting the trace if need be. */
bool call_claim(enum effect effect);

/* The string id of the outermost call's name. */
uint32_t call_name(void);
