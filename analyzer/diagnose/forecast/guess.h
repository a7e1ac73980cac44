/* What a pass would go on to need, where nothing like it has run before. */
#pragma once

#include "analyzer/diagnose/forecast/future.h"

void guess_rest(const struct evidence *evidence, struct forecast *forecast);
