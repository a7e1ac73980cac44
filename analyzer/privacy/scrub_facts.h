/* Says what may be shared of a process's facts: its host, its command, its model and so on. */
#pragma once

#include "analyzer/privacy/scrub_text.h"

/* `fact` is KEY=value. Returns the same, or NULL if the fact must go. */
const char *scrub_fact(struct scrubber *scrubber, const char *fact);
