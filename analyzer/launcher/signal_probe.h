/* Tells a signal that was sent to this process from one that was sent to its whole group, as by
 * Ctrl-C or killpg. Nothing in a signal says which, so an idle child listens for the same ones. */
#pragma once

#include <stdbool.h>

/* The signals must be blocked. Returns a descriptor for witness_saw, or -1. The child ends with
 * this process. `argv` is part of the command line. */
int witness_start(char **argv);

bool witness_saw(int witness, int signal_number);
