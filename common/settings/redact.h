/* Keeps of a command line or a variable only what is on a list, before it is written anywhere. The
 * list is the engines' data. These read no file, and leave their own results as they are. */
#pragma once

#include "common/settings/kept_value.h"

/* Keeps the program, its subcommand and script, the model, the flags' names, and the values of the
 * settings that bear on memory. REDACTED stands for whatever else was there. Returns one
 * shell-quoted line, to be freed, or NULL without memory. */
char *redact_command(int argc, char *const *argv);

/* `entry` is NAME=value, --flag=value or --flag.key=value, for any engine. Returns what may be kept
 * of it, to be freed; or NULL if the name is not listed, or without memory. */
char *redact_assignment(const char *entry);
