/* Plays a stretch's summary in place of its events, and checks that it can stand for them. */
#pragma once

#include "analyzer/replay/process.h"

/* Around each record that is no allocation or free. The first returns false if a stretch should not
 * have been skipped, and marks it to be replayed. */
bool skipping_before(struct replay_process *process, uint64_t step);
void skipping_after(struct replay_process *process);
