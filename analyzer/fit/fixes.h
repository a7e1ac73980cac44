/* Runs the fixes of a trial that did not fit. */
#pragma once

#include "analyzer/fit/trial.h"

/* Of the fixes that can be run, it leaves in the report only those that were, and that fit. */
void fixes_try(struct trial *trial);
