/* The part of the page's data that its pictures are drawn from. */
#pragma once

#include <jansson.h>

#include "analyzer/report/postmortem.h"

/* How fine a timeline a page of that detail draws. */
size_t page_timeline_slots(size_t detail, size_t gpu_count);

/* Adds the GPUs' charts and stacks to a report's object. */
void page_add_gpus(json_t *root, const struct postmortem *report, size_t detail);
