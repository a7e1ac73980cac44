/* Text that fits a terminal, in colour where that is wanted. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "analyzer/report/breakdown.h"

enum {
    WIDTH = 80
};

/* Prints `lead` and then `text`, wrapped; later lines are indented by `hang`. */
void paragraph(FILE *out, const char *lead, int hang, const char *text);

/* Turns colour on if `destination` is a terminal, and neither NO_COLOR nor TERM says otherwise. */
void terminal_choose_colour(FILE *destination);

/* Each of these is "" without colour, and lasts until INK_PLAIN. */
enum ink {
    INK_PLAIN,
    INK_BOLD,
    INK_FAINT,
    INK_ALARM
};
const char *ink(enum ink kind);
const char *ink_of(enum series series);

/* Prints a paragraph in one of them. */
void paragraph_in(enum ink kind, FILE *out, const char *lead, int hang, const char *text);

/* Prints "  TITLE  SIZE  SHARE  BAR", with no end of line. */
void print_bar(FILE *out, const struct breakdown_row *row);
