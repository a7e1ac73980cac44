/* Looks for each cause, and gives the findings in the order of the report. */
#pragma once

#include "analyzer/diagnose/cause.h"

struct diagnosis rank_causes(const struct evidence *evidence);
