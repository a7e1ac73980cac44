/* Keeps the file under its cap. Near that, it copies what is worth keeping to a new file, a little
 * at a time so that no hook has to wait. For the writer's thread. */
#pragma once

#include "interpose/writer/pieces.h"

/* The file has gained this chunk, or has lost them all. */
void thinning_add_chunk(const struct piece *chunk);
void thinning_forget_chunks(void);

/* Does a share of the work, if there is any. The file must be attached. After trouble it leaves the
 * file as it was, and tries again later. */
void thinning_step(uint64_t cap_bytes);
void thinning_stop(void);
bool thinning_is_under_way(void);
