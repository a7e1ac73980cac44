/* Says what a pass was given. */
#pragma once

#include "analyzer/measure/pass_input.h"

/* "one image of 4096 x 4096", or NULL if there is nothing to say. */
const char *input_words(const struct pass_input *input);

/* That, with its requests and the largest that had succeeded, which may be of no kind. */
const char *input_sentences(const struct pass_input *input, const struct pass_input *largest,
                            bool is_trial);
