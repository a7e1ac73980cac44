/* Records how much of a GPU is free: when the program asks, and now and then unasked. */
#pragma once

#include "interpose/events/call.h"

void on_query(struct call *call, const size_t *free_bytes, const size_t *total_bytes);

/* Reads free memory if `device` is current: always if `is_urgent`, otherwise now and then. */
void readings_take(const struct gpu_backend *backend, uint32_t device, bool is_urgent);
