/* Puts a wanted change into the engine's own flags, variables or Python. It does not ask why. */
#pragma once

#include "analyzer/engines/launch_config.h"

struct wanted_change {
    enum role role;
    const char *value; /* in the role's unit; NULL turns the role on, and "False" a switch off */
};

/* One or more changes. Begin with it zeroed. */
struct spelling {
    const char *text; /* as a user would type them; NULL while there are none */
    text_list args;   /* to append to the command; none if that does not take the engine's flags */
    text_list env;    /* NAME=value */
    const char *note; /* what else the user should know, as a clause; or NULL */
    bool needs_editing; /* appending would lose what the trace left out, so there are no args */
};

/* Whether the engine has a setting for the role, which no other setting overrides or forbids. */
bool engine_can_change(const struct launch_config *config, enum role role);

/* Adds the change to `spelling` if so, and returns whether it did. */
bool engine_spell(const struct launch_config *config, struct wanted_change change,
                  struct spelling *spelling);

/* Adds a variable that is no engine's own, such as PyTorch's or NCCL's. */
void spell_variable(const char *name, const char *value, struct spelling *spelling);
