/* Where a command's result goes: a file, or stdout for NULL and "-". Trouble ends the command. */
#pragma once

#include <stdio.h>

/* Returns `path`, unless writing there would destroy a trace. */
const char *output_check(const char *path);

/* Ends the command if `path` is one of its inputs. */
void output_protect(const char *path, char *const *inputs, size_t count);

/* The format that the name asks for, or "text". */
const char *output_format(const char *path);

FILE *output_open(const char *path);
void output_close(FILE *out, const char *path);
