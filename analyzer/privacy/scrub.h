/* Makes a launch read as if its private names had never been recorded. Whatever is meant for
 * sharing is made from such a view, so no output has to hide anything itself. */
#pragma once

#include "analyzer/measure/launch_summary.h"
#include "analyzer/privacy/scrub_text.h"

/* Learns the names in launches that will be shown together. With `anonymizes`, the names of models
 * and of the user's own code go too. */
struct scrubber *scrubber_new(const struct launch_summary *const *summaries, size_t count,
                              bool anonymizes);

/* Returns a view of one of those, whose traces give their text changed. The summary's replay may
 * then be freed. */
struct launch_files *scrub_launch(struct scrubber *scrubber, const struct launch_summary *summary);
