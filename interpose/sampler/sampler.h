/* A thread that records, once a second and at a failure, what no hook sees: other processes on the
 * GPUs, free memory, the host's memory and the process's title.
 *
 * It is apart from the writer because the GPU's monitor can hang. It never calls the driver.
 * Nothing waits for it without a time limit, and after one such wait has run out, nothing waits
 * until it answers again.
 */
#pragma once

#include "interpose/sampler/sample.h"

/* Call once, from a hook, with the GPUs that the process can see, by ordinal. */
void sampler_start(const struct gpu_monitor *monitor, const struct visible_gpu *gpus,
                   uint32_t count);
void sampler_allow_monitor(bool is_allowed);

/* The process has begun to use this GPU. */
void sampler_watch(uint32_t device);

/* Has a sample taken now, and waits for it. A caller with no context cannot read free memory. */
void sampler_catch_up(bool has_no_context);

/* Has it record everything again, changed or not. */
void sampler_refresh(void);

/* It also stops by itself once tracing is off. */
void sampler_stop(void);
bool sampler_is_running(void);

/* Around fork: a child must not inherit the monitor's locks held. */
void sampler_pause(void);
void sampler_resume(void);
