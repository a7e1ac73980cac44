/* Runs a command under the tracer on simulated GPUs, where it can reach no real one, and where
 * nothing that it starts outlives this process. One runs at a time. */
#pragma once

#include <stdint.h>

#include "analyzer/launcher/simulation_environment.h"

/* Returns NULL, or why it cannot. */
const char *simulation_start(const struct simulation *simulation);

/* Has another process take that much of a GPU, until the simulation stops. */
bool simulation_add_neighbour(const struct simulation *simulation, unsigned gpu, uint64_t bytes);

/* Lets the command begin, once its first neighbours are there. */
void simulation_go(void);

/* Waits for at most that long. Returns whether the command is still running. */
bool simulation_wait(unsigned milliseconds);

/* Asks the command to end, kills what is left, and removes its scratch files. */
void simulation_stop(void);

/* Why the simulator cannot be used, or NULL. */
const char *simulation_why_missing(void);
