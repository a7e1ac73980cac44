/* How a launch was set up: its engine, that engine's version, and the settings that bear on memory.
 */
#pragma once

#include "analyzer/engines/engine.h"

#define SOURCES(X)                                                            \
    X(SOURCE_REQUESTED, "requested") /* asked for; it may not have applied */ \
    X(SOURCE_OBSERVED, "observed")   /* the trace shows it at work */         \
    X(SOURCE_INFERRED, "inferred")   /* worked out from the figures */

#define SOURCE_ENUMERATOR(enumerator, name) enumerator,
enum source {
    SOURCES(SOURCE_ENUMERATOR)
};
extern const char *const source_names[];

struct launch_setting {
    const char *name, *value; /* a switch's value is "" */
    enum source source;
    const char *where; /* "on the command line", and the like */
};

struct launch_config {
    const struct engine *engine; /* NULL if none is recognised */
    const char *version;         /* "" if unknown */
    const char *command;
    bool takes_flags; /* the command is the engine's own, so a flag can be appended to it */
    LIST(struct launch_setting) settings;
};

struct launch_config launch_config_learn(const struct replay *replay);

/* The value that was asked for under a setting's first spelling, or NULL. `name` may be NULL. */
const char *launch_config_requested(const struct launch_config *setup, const char *name);

/* Likewise, as a positive number; or 0. */
double launch_config_number(const struct launch_config *setup, const char *name);

void launch_config_add(struct launch_config *setup, const char *name, const char *value,
                       enum source source, const char *where);

/* Whether `version` is known, and at least major.minor. */
bool version_is_from(const char *version, int major, int minor);

/* The version of a Python package or a library that the launch ran, or "". */
const char *launch_config_package(const struct replay *replay, const char *name);
