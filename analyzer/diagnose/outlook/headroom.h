/* What a launch has to spare between passes, in bytes and as an input. */
#pragma once

#include "analyzer/diagnose/finding.h"
#include "analyzer/diagnose/outlook/scaling.h"
#include "analyzer/measure/room.h"

/* What keeps an engine from memory that the GPU has. */
struct engine_cap {
    uint64_t kept_back_bytes;
    double fraction; /* of the GPU, that its allocator may hold; or 0 */
};
struct engine_cap engine_cap_of(const struct launch_config *setup, const struct replay *replay);

uint64_t headroom_bytes(struct room room, struct engine_cap cap, uint64_t total_bytes);

struct headroom {
    const struct replay_gpu *gpu; /* that has least; NULL if nothing is known */
    uint64_t bytes;
    uint64_t least_bytes;      /* in any pass since start-up */
    struct pass_input largest; /* that would fit; of no kind if that is unknown */
    enum {
        LIMITED_BY_MEMORY,
        LIMITED_BY_ENGINE,   /* its settings admit none larger */
        LIMITED_BY_EVIDENCE, /* a larger one may fit too */
    } limit;
    uint64_t admitted_pixels; /* if the settings admit a larger image than fits; or 0 */
    struct fix cap;           /* that would keep such an image out; its text may be NULL */

    bool has_scaling; /* private */
};

/* Begin with `headroom` zeroed, and add each GPU. */
void headroom_add(struct headroom *headroom, const struct replay_gpu *gpu, uint64_t bytes,
                  uint64_t least_bytes, const struct scaling *scaling,
                  const struct launch_config *setup, const struct model *model);

/* ", enough for one image of about 9 megapixels", or "". */
const char *headroom_enough_for(const struct headroom *headroom);

/* Sentences on an input that is admitted and would not fit, or NULL. */
const char *headroom_warning(const struct headroom *headroom);
