/* Stands in for a form of a hooked function that is newer than the hook table, so that a trace is
 * incomplete only if the program calls it. Safe from any thread. */
#pragma once

#include "interpose/cuda/hook_registry.h"

/* `like` is any known form of `target`. Returns a function that passes all its arguments on; or
 * `target` itself, and counts it as missed, if there is no room for another. */
void *unknown_forms_wrap(enum hook like, void *target);
