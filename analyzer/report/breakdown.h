/* A GPU's memory as rows that add up to it, but for those that are too small to show. */
#pragma once

#include "analyzer/measure/live.h"
#include "analyzer/report/postmortem.h"
#include "analyzer/report/series.h"

struct breakdown_row {
    enum series series;
    const char *title, *share; /* the share is "" if the GPU's size is unknown */
    uint64_t bytes;
    unsigned percent;
    bool has_failed;
};
typedef LIST(struct breakdown_row) breakdown;

/* The phases, largest first, and then the rest. */
breakdown breakdown_of(const struct postmortem *report, const struct gpu_snapshot *gpu);

/* The holders to list, largest first. */
holder_list breakdown_holders(const struct postmortem *report, const struct gpu_snapshot *gpu);

/* Here the phases keep their places, in stacking order. */
breakdown breakdown_of_live(const struct live_gpu *gpu);
