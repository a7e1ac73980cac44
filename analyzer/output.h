/* Where a command's result goes: a file, or stdout for NULL and "-". Trouble ends the command. */
#pragma once

#include <stdio.h>

/* Returns `path`, unless writing there would destroy a trace. */
const char *output_check(const char *path);

FILE *output_open(const char *path);
void output_close(FILE *out, const char *path);
