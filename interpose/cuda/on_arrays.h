/* What the hooks for CUDA's arrays do. */
#pragma once

#include "interpose/cuda/cuda_types.h"
#include "interpose/events/call.h"

void on_array_2d(struct call *call, const void *out, const struct cu_array_2d *shape);
void on_array_3d(struct call *call, const void *out, const struct cu_array_3d *shape,
                 unsigned levels);
void on_runtime_array(struct call *call, const void *out, const struct cu_channels *item,
                      struct cu_extent size, unsigned levels, unsigned flags);
