/* Gives each distinct name a number, from 1, so that hidden names stay apart. */
#pragma once

#include <stddef.h>

/* Begins as {0}. */
struct numbering {
    size_t count;
    struct numbered_name *names; /* private */
};

size_t numbering_of(struct numbering *numbering, const char *name);
