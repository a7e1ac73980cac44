/* What one sample records. Only changes are written, unless `is_asked`. For the sampler's thread,
 * but for sample_begin. */
#pragma once

#include "interpose/sampler/sampler.h"

struct sample_state;

/* Records the visible GPUs. Returns NULL without memory. */
struct sample_state *sample_begin(const struct visible_gpu *gpus, uint32_t count);

void sample_host(struct sample_state *state, bool is_asked);

/* `watched` has a bit for each GPU that the process uses. NVML must be open. */
void sample_gpus(struct sample_state *state, uint64_t watched, bool is_asked, bool has_no_context);

/* Makes the next samples record what has not changed, too. */
void sample_forget(struct sample_state *state);
