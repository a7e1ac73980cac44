/* What the hooks for contexts and the current device do. */
#pragma once

#include "interpose/events/call.h"

void on_context(struct call *call, void *const *out, int device, bool is_primary);
void on_context_destroy(struct call *call, const void *context);
void on_release(struct call *call, int device);
void on_reset(struct call *call, int device);
void on_set_device(struct call *call, int device);
void on_runtime_reset_begin(struct call *call);
void on_runtime_reset(struct call *call);

/* The device that `stream` belongs to, or -1. */
int contexts_device_of_stream(void *stream);
