/* NVIDIA's management library, opened at run time. */
#pragma once

#include "interpose/base/gpu_backend.h"

extern const struct gpu_monitor nvml_monitor;
