/* A stack as lines of text. */
#pragma once

#include <stdio.h>

#include "analyzer/measure/stack_names.h"

enum {
    FAILURE_FRAMES = 8,
    HOLDER_FRAMES = 4,
};

/* Prints up to `limit` of the frames that tell a reader most, innermost first. */
void render_stack(FILE *out, const struct replay_process *process, uint32_t stack, int indent,
                  size_t limit);
