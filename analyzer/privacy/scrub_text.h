/* Takes users, hosts, addresses and home folders out of any text.
 *
 * A user's name that no trace states is most often a folder's, so a folder keeps its name only if
 * that is public, or if it lies within a home folder or an installed package. */
#pragma once

#include "analyzer/privacy/numbering.h"
#include "analyzer/privacy/private_names.h"

struct scrubber {
    struct private_names *names;
    bool anonymizes;
    struct numbering folders, hidden;
};

/* Returns `text` itself if all of it may stay. */
const char *scrub_text(struct scrubber *scrubber, const char *text);

/* For a text that is one path: the part within a well-known package stays, as does the name of a
 * well-known program. */
const char *scrub_path(struct scrubber *scrubber, const char *path);
