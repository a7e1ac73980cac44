/* Turns the calling process into one whose programs see only simulated GPUs. */
#pragma once

#include "analyzer/base/list.h"

struct simulation {
    const char *folder;  /* exists, and gets engine.log and traces/ */
    text_list command;   /* with its arguments */
    text_list variables; /* NAME=value: the simulator's settings, and the engine's */
    bool has_own_home;   /* if not, only the caches that are known are moved */
};

/* The folder of the simulator's libraries, or NULL. */
const char *simulation_home(void);

/* Where a simulation's caches, stubs and books are, until it stops. */
const char *simulation_scratch(const struct simulation *simulation);

/* Sets the simulator's own variables. */
void simulation_set_gpus(const struct simulation *simulation);

/* Does that and all the rest. Returns NULL, or why it cannot. */
const char *simulation_enter(const struct simulation *simulation);
