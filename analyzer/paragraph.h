/* Text that fits a terminal. */
#pragma once

#include <stdio.h>

enum {
    WIDTH = 80
};

/* Prints `lead` and then `text`, wrapped; later lines are indented by `hang`. */
void paragraph(FILE *out, const char *lead, int hang, const char *text);
