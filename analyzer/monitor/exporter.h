/* Keeps a follower's metrics on offer, until a signal ends that. */
#pragma once

#include "analyzer/monitor/follower.h"

struct exporter_place {
    const char *file; /* that is replaced as a whole; or NULL, and then: */
    const char *host; /* a name or an address */
    uint16_t port;    /* 0 for any that is free */
};

/* Returns NULL, or why it could not begin. */
const char *exporter_run(struct follower *follower, struct exporter_place place);
