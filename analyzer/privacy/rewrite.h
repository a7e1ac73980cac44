/* Replaces parts of a text, from left to right. A text that needs no change costs no memory. */
#pragma once

#include <stdio.h>

/* Begins as {.text = text}, and must stay in place until its end. */
struct rewrite {
    const char *text;

    /* Private. */
    size_t copied_bytes;
    FILE *out;
    char *result;
    size_t size;
};

/* Puts `with` in place of `length` bytes at `at`, which is beyond all that was replaced before. */
void rewrite_replace(struct rewrite *rewrite, const char *at, size_t length, const char *with);

/* Returns the text itself if nothing differs, and else a kept one. */
const char *rewrite_end(struct rewrite *rewrite);
