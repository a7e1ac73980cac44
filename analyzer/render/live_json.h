/* One frame of `top`, for scripts. */
#pragma once

#include <stdio.h>

#include "analyzer/report/live_report.h"

void render_live_json(const struct live_report *report, const char *launch_id, FILE *out);
