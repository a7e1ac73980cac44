/* Works out how the interrupted work would have gone on. */
#pragma once

#include "analyzer/diagnose/forecast/future.h"

/* For evidence that has a failure. */
struct forecast forecast_make(const struct evidence *evidence);
