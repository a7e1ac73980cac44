/* The hosts that a launch ran on: each one's memory, and the GPUs that it left unused. */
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

struct hosts {
    LIST(struct host) all;
    LIST(struct unused_gpu) unused_gpus;
};

struct hosts hosts_describe(const struct launch_summary *summary);
