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

/* For those two: adds the GPUs' charts and stacks to a report's object. */
void page_add_gpus(json_t *root, const struct postmortem *report, size_t detail);
json_t *page_text(const char *text, size_t detail);
