/* Reads what the user typed. A mistake ends the command, with a suggestion if one is near. */
#pragma once

#include <getopt.h>
#include <stdbool.h>

#include "analyzer/base/list.h"

/* getopt_long. `letters` starts with ':' or "+:". */
int next_option(int argc, char **argv, const char *letters, const struct option *options);

/* Returns the place of `word` among `choices`, which are like "text|json". */
size_t parse_choice(const char *option, const char *choices, const char *word);
size_t parse_count(const char *option, const char *text);

/* Returns the text of a rules file. */
const char *read_rules(const char *path);

/* The name that `word` is most likely a slip for, or NULL. */
const char *nearest_name(const char *word, text_list names);

_Noreturn void print_help_and_exit(const char *help);
