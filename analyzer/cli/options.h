/* Reads what the user typed. A mistake ends the command, with a suggestion if one is near. */
#pragma once

#include "analyzer/cli/command.h"

/* Stores each option where its row says, or prints the help and exits. argv[0] is the command's
 * name. */
struct operands options_parse(const struct command *command, int argc, char **argv);

/* For a row's `read`: returns the text of a rules file. */
const char *options_read_rules(const char *path);
