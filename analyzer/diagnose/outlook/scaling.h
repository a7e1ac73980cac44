/* How a pass's memory grows with its input, from the largest pass that was seen. Each of its
 * tensors grows in step with the input, with its square, or not at all. */
#pragma once

#include "analyzer/diagnose/forecast/needs.h"
#include "analyzer/measure/rest.h"

/* A pass, and the size of its input. */
struct scaled_pass {
    need_list needs;
    double size; /* 0 if there is no such pass */
};

struct scaling {
    /* What a size counts. */
    enum scaling_unit {
        SCALES_NOT, /* there is too little to go on */
        SCALES_BY_PATCHES,
        SCALES_BY_PIXELS,
        SCALES_BY_IMAGES, /* which the model takes at one size */
        SCALES_BY_TOKENS,
    } unit;
    double most_size;                 /* beyond this, the pass that was seen says too little */
    uint64_t patch_pixels;            /* or 0 */
    uint64_t patches_a_token;         /* at least 1 */
    uint64_t item_width, item_height; /* for SCALES_BY_IMAGES */

    /* Private. */
    struct scaled_pass pass;
    struct scaled_pass prefill; /* by tokens, if that follows an encoder's pass as one of its own */
    double most_prefill_tokens; /* if the engine takes a prompt in chunks; or 0 */
    double input_bytes;         /* for each unit, made before the pass */
    double waste;               /* the allocator's, as a share */
    uint64_t held_bytes;        /* of a buffer that a larger one would replace */
};

struct scaling scaling_learn(const struct rest *rest, const struct launch_config *setup,
                             const struct model *model);

/* The largest size for which so many bytes are enough, up to `most_size`; or 0. */
double scaling_largest(const struct scaling *scaling, uint64_t bytes);
