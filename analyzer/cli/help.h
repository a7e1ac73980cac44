/* Describes the commands from their tables: for a terminal, and as a manual page. */
#pragma once

#include <stdio.h>

#include "analyzer/cli/command.h"

/* `commands` ends in NULL. */
void help_print_overview(const struct command *const *commands, FILE *out);
void help_print_manual(const struct command *const *commands, FILE *out);

void help_print_command(const struct command *command, FILE *out);
