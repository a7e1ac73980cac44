/* Turns the calling process into one whose programs see only simulated GPUs. */
#pragma once

#include "analyzer/launcher/simulation.h"

/* The folder of the simulator's libraries, or NULL. */
const char *simulation_home(void);

/* Where a simulation's caches, stubs and books are, until it stops. */
const char *simulation_scratch(const struct simulation *simulation);

/* Sets the simulator's own variables. */
void simulation_set_gpus(const struct simulation *simulation);

/* Does that and all the rest. Returns NULL, or why it cannot. */
const char *simulation_enter(const struct simulation *simulation);
