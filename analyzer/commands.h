/* The commands. Each takes the arguments from its own name on, and returns the exit status. */
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stddef.h>

int command_run(int argc, char **argv);
int command_report(int argc, char **argv);
int command_list(int argc, char **argv);
int command_diff(int argc, char **argv);

/* Prints the text report of launch `id` on stderr if it ended badly. Returns whether it left a
 * trace. */
bool report_after_run(const char *folder, const char *id);

/* getopt_long, but a mistake ends the command with a message. `letters` starts with ':' or "+:". */
int next_option(int argc, char **argv, const char *letters, const struct option *options);

/* Reads a --format that is text or json, or ends the command. */
bool wants_json(const char *name);

/* Reads the value of `option`, or ends the command. */
size_t parse_count(const char *option, const char *text);

/* Returns the text of a rules file, or ends the command with its mistake. */
const char *read_rules(const char *path);
