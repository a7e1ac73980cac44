/* What one sample records. Only changes are written, unless `is_asked`. For the sampler's thread,
 * but for sample_begin. */
#pragma once

#include "interpose/base/gpu_backend.h"

struct visible_gpu {
    uint64_t total_bytes;
    uint32_t uuid, name; /* string ids */
    char uuid_text[48];
};

struct sample_state;

/* Records the visible GPUs. Returns NULL without memory. */
struct sample_state *sample_begin(const struct gpu_monitor *monitor, const struct visible_gpu *gpus,
                                  uint32_t count);

void sample_host(struct sample_state *state, bool is_asked);

/* `watched` has a bit for each GPU that the process uses. The monitor must be open. */
void sample_gpus(struct sample_state *state, uint64_t watched, bool is_asked, bool has_no_context);

/* Makes the next samples record what has not changed, too. */
void sample_repeat(struct sample_state *state);
