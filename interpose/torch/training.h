/* Records what a program trains, and with which optimiser. A backward pass runs on a thread that
 * has none of the program's frames, so what an earlier forward pass showed is remembered. */
#pragma once

#include <stdbool.h>

/* Inside the tracer, where a pass of `model` begins with autograd on. */
void training_see_pass(const void *model);

/* For a failure that may be of a step of training. Counts the latest such model too, unless a model
 * is `in_stack`. */
void training_describe_failure(bool in_stack);
