/* Says whose weights are being made where the stack cannot: an engine quantises every tower's
 * layers with one piece of code. The layer's own name tells, by the rules for tensors' names. */
#pragma once

#include "common/labels/rules.h"

/* For the calling thread, inside the tracer. PART_NONE if no place names a layer, or no rule knows
 * the name. The name is not kept. */
enum part layer_part(void);
