/* Which loads repeat an earlier one, and which are wider than their files. */
#pragma once

#include "analyzer/measure/model_loads.h"

/* After model_loads_end. Fills in each load's `original`, `is_same_code` and `is_widened`. */
void loads_compare(struct model_loads *loads);
