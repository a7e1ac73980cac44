/* Where a command's result goes: a file, or stdout for NULL and "-". Trouble ends the command. */
#pragma once

#include <stdio.h>

#include "analyzer/cli/command.h"

/* Returns `path`, unless writing there would destroy a trace. */
const char *output_check(const char *path);

/* Ends the command if `path` is named as a kind of file that no format is, such as a PDF. Call it
 * when no format was given; `names` are those on offer. */
void output_refuse_foreign(const char *path, const char *names);

/* Names an input that an option gave. */
void output_spare(const char *input);

/* Ends the command if `path` is one of those, or of `inputs`. */
void output_protect(const char *path, struct operands inputs);

FILE *output_open(const char *path);
void output_close(FILE *out, const char *path);
