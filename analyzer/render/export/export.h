/* Other viewers' formats. Each shows the report's moment, and its totals are the report's. */
#pragma once

#include <stdio.h>

#include "analyzer/report/postmortem.h"

struct export_request {
    const struct postmortem *report;
    uint64_t event_limit; /* for a format that lists events: how many before the moment */
};

typedef void exporter(const struct export_request *request, FILE *out);

exporter export_perfetto, export_pytorch, export_folded;
