/* The remedies of an engine that deals out layers. Each is the mildest set of changes that fits. */
#pragma once

#include "analyzer/diagnose/remedies/advice.h"

/* Returns false if the advice is not one for these. Otherwise `is_given` says whether it has a fix.
 */
bool planned_decides(struct advice *advice, bool *is_given);
