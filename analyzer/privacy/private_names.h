/* Finds the home folders, user names and host names in a launch, and takes them out of text. */
#pragma once

#include "analyzer/replay/replay.h"

struct identity {
    const char *name, *alias;
};

struct identities {
    LIST(struct identity) all; /* longest first */
};

/* `replay` is at its end. Those of the user who runs this command count too. */
struct identities identities_find(const struct replay *replay, const char *launch_id);

/* Returns `text` itself if it has none of them. */
const char *identities_remove(const struct identities *identities, const char *text);
