/* Draws a GPU's memory over time, in a few lines of text. */
#pragma once

#include <stdio.h>

#include "analyzer/report/postmortem.h"

void render_chart(FILE *out, const struct postmortem *report, const struct gpu_snapshot *gpu);
