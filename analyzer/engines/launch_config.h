/* How a launch was set up: its engine, that engine's version, and the settings that bear on memory.
 * A setting is asked for by its role, so a caller need know no engine. */
#pragma once

#include "analyzer/engines/observed.h"
#include "common/engines/engines.h"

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
    const char *where;                  /* "on the command line", and the like */
    const struct engine_setting *known; /* NULL if it is not the engine's own */
    bool is_default;                    /* observed, and nothing shows that it was asked for */
};

struct launch_config {
    const struct engine *engine; /* NULL if none is recognised */
    const char *version;         /* "" if unknown */
    const char *command, *model_type;
    bool takes_flags; /* the command is the engine's own, so a flag can be appended to it */
    bool is_python;
    bool has_fitted; /* it has tried to choose for itself how many layers fit */
    bool is_old;     /* it lacks the engine's recent settings */
    LIST(struct launch_setting) settings; /* an observed one replaces what was asked for */
    struct observed observed;             /* the engine's own figures, and what it raised */
};

/* `model_type` is as in config.json, or "". */
struct launch_config launch_config_learn(const struct replay *replay, const char *model_type);

/* The setting that has the role, in this version and for this model, or NULL; and its name. */
const struct engine_setting *launch_config_setting(const struct launch_config *config,
                                                   enum role role);
const char *launch_config_name(const struct launch_config *config, enum role role);

/* The value in force: as it was observed, be it a default, or else as it was asked for; or NULL. */
const char *launch_config_value(const struct launch_config *config, enum role role);

/* Likewise, but NULL unless the user is seen to have set it. */
const char *launch_config_requested(const struct launch_config *config, enum role role);

/* The value in force, as a positive number, or 0. Of JSON, it is the member that has the role. */
double launch_config_number(const struct launch_config *config, enum role role);

/* What the engine takes if nothing is asked for, or 0 if that is not one fixed number. */
double launch_config_default(const struct launch_config *config, enum role role);

/* What is in force, or else the default. A default of "auto" is on. */
enum switch_state {
    SWITCH_UNKNOWN,
    SWITCH_OFF,
    SWITCH_ON
};
enum switch_state launch_config_state(const struct launch_config *config, enum role role);

/* Whether the engine sizes its KV cache last, from what its warm-up leaves. */
bool launch_config_has_growing_cache(const struct launch_config *config);

/* Whether a value of ROLE_DTYPE, which may be NULL, is of 32 bits. */
bool launch_config_is_wide(const char *type);

/* A setting in force because of which a change of the role's would be ignored or refused, or NULL.
 */
const struct launch_setting *launch_config_obstacle(const struct launch_config *config,
                                                    enum role role);

void launch_config_add(struct launch_config *config, const char *name, const char *value,
                       enum source source, const char *where);

/* Adds a value that the figures suggest, unless one was asked for or the engine has no such role.
 */
void launch_config_infer(struct launch_config *config, enum role role, const char *value,
                         const char *where);

/* Whether the engine's version is known, and is at least, or is before, "MAJOR.MINOR[.PATCH]". */
bool launch_config_is_from(const struct launch_config *config, const char *version);
bool launch_config_is_before(const struct launch_config *config, const char *version);
