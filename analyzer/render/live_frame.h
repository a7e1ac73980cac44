/* One frame of `top`. */
#pragma once

#include <stdio.h>

#include "analyzer/report/live_report.h"

/* It takes at most `lines` lines, if it can. */
void render_live(const struct live_report *report, const char *launch_id, size_t lines, FILE *out);
