/* Makes requests of OpenAI's API that carry an input of a given size. */
#pragma once

#include "analyzer/measure/pass_input.h"

enum {
    MAX_REQUEST_PIXELS = 160 * 1000 * 1000, /* of an image; engines refuse more */
    MAX_REQUEST_FRAMES = 4096,
};

struct request {
    const char *path;
    char *body; /* to be freed */
};

/* Why no request can be made for the input, or NULL. */
const char *requests_why_not(const struct pass_input *input);

struct request requests_make(const char *model, const struct pass_input *input);

/* "2 images of 4000 x 3000", and the like. */
const char *requests_describe(const struct pass_input *input);
