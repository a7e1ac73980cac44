/* Tells a launch's engine, its version and its command from the traces. */
#pragma once

#include "analyzer/replay/replay.h"
#include "common/engines/engines.h"

/* The command that says most about the launch, or "". */
const char *recognise_command(const struct replay *replay);

/* By the frames in its stacks. Returns NULL if they show none. */
const struct engine *recognise_engine(const struct replay *replay);

/* "" if unknown. */
const char *recognise_version(const struct replay *replay, const struct engine *engine);

bool recognise_old_version(const struct replay *replay, const struct engine *engine);

/* Whether a stack shows one of the engine's fitting functions. */
bool recognise_fitting(const struct replay *replay, const struct engine *engine);
