/* The formats of a report. A renderer arranges what the post-mortem holds, and computes nothing. */
#pragma once

#include <stdio.h>

#include "analyzer/comparison.h"

enum {
    JSON_SCHEMA = 1,
    DEFAULT_HOLDERS = 5
};

typedef void renderer(const struct postmortem *report, FILE *out);

renderer render_text, render_json;

void render_comparison_text(const struct comparison *comparison, FILE *out);
void render_comparison_json(const struct comparison *comparison, FILE *out);

/* For render_text: prints up to `limit` of the frames that tell a reader most, innermost first. */
void render_stack(FILE *out, const struct replay_process *process, uint32_t stack, int indent,
                  size_t limit);
