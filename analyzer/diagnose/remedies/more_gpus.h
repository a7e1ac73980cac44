/* How many GPUs the launch uses, could use, and would need. */
#pragma once

#include "analyzer/diagnose/evidence.h"

/* Of the whole model, or 0. */
uint64_t more_gpus_model_bytes(const struct evidence *evidence);

uint64_t more_gpus_busy(const struct evidence *evidence);
uint64_t more_gpus_idle(const struct evidence *evidence);

/* How many GPUs like this one the model takes; and how many of the visible ones to spread it over,
 * which is 0 if they are too few. */
uint64_t more_gpus_needed(const struct evidence *evidence);
uint64_t more_gpus_to_spread(const struct evidence *evidence);

/* How many replicas could share one copy of the model; or 0. */
uint64_t more_gpus_to_join(const struct evidence *evidence);

/* Into how many stages the visible GPUs could divide the layers, so that they fit; or 0. */
uint64_t more_gpus_stages(const struct evidence *evidence);
