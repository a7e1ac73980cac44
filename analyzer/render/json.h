/* A report as a tree, for what reads reports. */
#pragma once

#include <jansson.h>

#include "analyzer/report/postmortem.h"

/* The report must have been made with the extras of the JSON format. The caller owns the tree. */
json_t *json_of_report(const struct postmortem *report);
