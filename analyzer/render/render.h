/* The formats of a report. A renderer arranges what the post-mortem holds, and computes nothing. */
#pragma once

#include <stdio.h>

#include "analyzer/measure/live.h"
#include "analyzer/report/comparison.h"

enum {
    JSON_SCHEMA = 1,
    FAILURE_FRAMES = 8,
    HOLDER_FRAMES = 4,
};

typedef void renderer(const struct postmortem *report, FILE *out);

renderer render_text, render_json, render_markdown, render_html;

typedef void comparison_renderer(const struct comparison *comparison, FILE *out);

comparison_renderer render_comparison_text, render_comparison_json, render_comparison_html;

/* One frame of `top`, in at most `lines` lines if it can be. */
void render_live(const struct live_view *view, const char *launch_id, size_t lines, FILE *out);

/* For render_text and render_markdown. */

/* Prints up to `limit` of the frames that tell a reader most, innermost first. */
void render_stack(FILE *out, const struct replay_process *process, uint32_t stack, int indent,
                  size_t limit);

/* Draws a GPU's memory over time, in a few lines. */
void render_chart(FILE *out, const struct postmortem *report, const struct gpu_snapshot *gpu);
