/* The gradients and the optimiser's state that a first step of training had still to make. */
#pragma once

#include "analyzer/diagnose/forecast/future.h"

void first_step_complete(const struct evidence *evidence, struct forecast *forecast);
