/* Who held each phase of a GPU when that phase was at its own peak. */
#pragma once

#include "analyzer/measure/gpu_summary.h"
#include "analyzer/measure/holders.h"

struct phase_peaks {
    const struct gpu_summary *gpu;
    holder_list holders[PHASE_COUNT]; /* largest first */
};

/* For a repeat of the replay that `gpu` is from. */
struct observer phase_peaks_observer(struct phase_peaks *peaks, const struct gpu_summary *gpu);

/* The largest of those by the function that names them, since lines move between versions. */
typedef LIST(struct named_bytes {
    const char *name;
    uint64_t bytes;
}) named_list;
named_list phase_peaks_by_function(const struct phase_peaks *peaks, enum phase phase);
