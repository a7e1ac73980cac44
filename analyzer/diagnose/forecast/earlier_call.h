/* For a step that calls its model more than once: the rest of this call goes as the one before. */
#pragma once

#include "analyzer/diagnose/forecast/future.h"

/* Returns false if the round has no earlier call that ran the failing line as often. */
bool earlier_call_repeat(const struct evidence *evidence, struct forecast *forecast);
