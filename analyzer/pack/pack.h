/* Makes the zip file of one launch, in memory. */
#pragma once

#include "analyzer/report/postmortem.h"

struct pack {
    char *bytes;
    size_t size;
    bool is_thinned;
};

/* `report` is of the launch as it is to be packed. Returns the smallest that it can make, if none
 * is within `limit_bytes`. `footer` goes at the end of report.md. */
struct pack pack_make(const struct postmortem *report, uint64_t limit_bytes, const char *footer);
