/* CUDA, as the vendor-neutral layers see it. */
#pragma once

#include "interpose/base/gpu_backend.h"

extern const struct gpu_backend cuda_backend;
