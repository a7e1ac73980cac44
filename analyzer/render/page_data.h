/* What the page's script is given, as JSON. Sizes are bytes, and times are milliseconds from the
 * launch's first use of CUDA. */
#pragma once

#include <jansson.h>

#include "analyzer/report/comparison.h"

enum {
    PAGE_FULL_DETAIL = 1024
};

/* The size of the result is about in proportion to `detail`, which is 1 or more. */
json_t *page_report(const struct postmortem *report, size_t detail);
json_t *page_comparison(const struct comparison *comparison, size_t detail);

/* The detail of each side of a comparison. */
static inline size_t page_side_detail(size_t detail)
{
    return (detail + 1) / 2;
}
