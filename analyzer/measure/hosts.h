/* The machines that a launch ran on: each host's memory, and the GPUs that it left unused. */
#pragma once

#include "analyzer/measure/launch_summary.h"

struct host {
    const char *name;
    struct host_memory memory; /* at the failure on the host that had it, or else the last sample */
};

struct unused_gpu {
    const char *host;
    uint32_t ordinal; /* to the first process that sees it */
    struct visible_gpu gpu;
};

struct machines {
    LIST(struct host) hosts;
    LIST(struct unused_gpu) unused_gpus;
};

struct machines machines_describe(const struct survey *survey);
