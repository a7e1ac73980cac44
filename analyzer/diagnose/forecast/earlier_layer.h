/* Carries an interrupted first pass on, after the layer before the one that failed. */
#pragma once

#include "analyzer/diagnose/forecast/future.h"

/* Returns false, having added nothing, if the failing line has not run before. */
bool earlier_layer_repeat(const struct evidence *evidence, struct forecast *forecast);
