/* The figures that the exporter gives: a row for each GPU, over all the launches that use it. */
#pragma once

#include "analyzer/report/live_report.h"

enum {
    READINGS_MAX_GPUS = 256,
    READINGS_UUID_SIZE = 48,
};

struct gpu_readings {
    char uuid[READINGS_UUID_SIZE]; /* "" if the driver gave none */
    uint32_t ordinal;
    uint64_t failures; /* since the exporter began, with those that its traces had by then */

    bool is_followed; /* if not, no launch is left to tell the rest */
    uint64_t total_bytes, cached_bytes, untracked_bytes, free_bytes;
    uint64_t phase_bytes[PHASE_COUNT], peak_phase_bytes[PHASE_COUNT];
    uint64_t headroom_bytes, least_headroom_bytes;
    bool was_starting;

    /* Private. */
    uint64_t retired_failures;
    bool has_running_launch;
};

/* It keeps nothing in the arena. Begin with it zeroed. */
struct readings {
    bool is_tracing;
    size_t count;
    struct gpu_readings gpus[READINGS_MAX_GPUS];
};

/* Forgets all but the failures of the launches that were retired. */
void readings_begin(struct readings *readings);

/* Takes the launches newest first. */
void readings_add(struct readings *readings, const struct live_report *report);

/* Keeps the failures of a launch that is followed no more. */
void readings_retire(struct readings *readings, const struct live_report *report);
