/* One frame of `top`. */
#pragma once

#include <stdio.h>

#include "analyzer/measure/live.h"

/* It takes at most `lines` lines, if it can. */
void render_live(const struct live_view *view, const char *launch_id, size_t lines, FILE *out);
