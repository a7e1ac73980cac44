/* Renames what a launch's stacks name, and sees to it that no frame's phase or stage changes. */
#pragma once

#include "analyzer/privacy/scrub_text.h"

/* Returns the new text of each of the process's strings, by id; NULL for one that has none. */
const char **scrub_strings(struct scrubber *scrubber, const struct replay_process *process);

/* Of a user's rules, returns those that name nothing private, without comments. */
const char *scrub_rules(struct scrubber *scrubber, const char *text);

/* Adds to `mends` the rules that say of each renamed frame what was said of the original, where the
 * remaining rules do not. `own_rules` are those of the command line, scrubbed. */
struct rule_mends {
    const char *text;
    struct numbering known; /* private */
};
void scrub_mend_rules(struct scrubber *scrubber, const struct replay_process *process,
                      const char **strings, const char *own_rules, struct rule_mends *mends);
