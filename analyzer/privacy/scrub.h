/* Makes a launch read as if its private names had never been recorded. */
#pragma once

#include "analyzer/report/postmortem.h"

/* Returns a view of the report's launch whose traces give their text changed. */
struct launch_files *scrub_launch(const struct postmortem *report, bool anonymizes);
