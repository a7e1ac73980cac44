/* Works out which settings a remedy turns, and to what. */
#pragma once

#include "analyzer/diagnose/remedies/advice.h"

/* Fills in the fix. Returns false if the engine has no setting for it, or no value would do. */
bool remedies_give(struct advice *advice);
