/* Turns a remedy that holds for any engine into a fix in the traced engine's own words. */
#pragma once

#include "analyzer/diagnose/evidence.h"
#include "analyzer/diagnose/finding.h"
#include "analyzer/engines/spell.h"

/* Each says what its amount is. */
enum remedy {
    SHRINK_CACHE,    /* bytes to free */
    GROW_BUDGET,     /* bytes to add */
    SMALLER_IMAGES,  /* the share of the pixels that would fit */
    SMALLER_BATCH,   /* the share of the tokens */
    FEWER_SEQUENCES, /* the share of them */
    USE_GPUS,        /* how many */
    SPREAD_LAYERS,   /* over how many GPUs, or groups of them */
    OFFLOAD_WEIGHTS, /* bytes to move off this GPU */
    VISION_ON_CPU,   /* bytes that the vision model lacks */
    NARROW_CACHE,
    EVEN_SPLIT,
    NO_GRAPHS,
    FLASH_ATTENTION,
    HALF_WIDTH,
    LAST_LOGITS,
    PREPROCESS_ON_CPU,
    LESS_PINNED,
};

enum {
    PROMPT_TOKENS = 1024 /* for the words around an image, and the answer */
};

struct advice {
    const struct evidence *evidence;
    enum remedy remedy;
    double amount;
    bool is_matrix;                     /* the failed allocation is one of attention */
    double cache_bytes;                 /* of the whole KV cache, with what was still to be made */
    uint64_t input_tokens, item_pixels; /* of the input that failed, or 0 */
    uint64_t pass_bytes;                /* the peak of the pass that failed, or 0 */
    struct spelling changes;
    struct fix fix; /* once it is ended; a change in it replaces the cause's own */
};

/* These add a change, and return false if the engine cannot make it. NULL turns the role on. */
bool advice_set(struct advice *advice, enum role role, const char *value);
bool advice_set_count(struct advice *advice, enum role role, uint64_t count);

/* Adds a change that leaves a KV cache of this size, with the shorter context and the fewer
 * sequences that the engine would then demand. Returns false if the input would no longer fit. */
bool advice_shrink_cache(struct advice *advice, struct wanted_change change, uint64_t cache_bytes);

/* Adds this many GiB to what is offloaded. Returns false if the host has no room for that. */
bool advice_offload(struct advice *advice, double gib);
#define ADVICE_OFFLOAD_EFFECT \
    "keeps that many GiB of weights on the host; every step is much slower"

/* Adds the ranks that USE_GPUS or SPREAD_LAYERS asks for. Returns their effect, or NULL. */
const char *advice_spread(struct advice *advice);

/* Makes the fix of the changes, with what they free and what they cost. Returns true. */
bool advice_end(struct advice *advice, const char *effect);
#define ADVISE(advice, ...) advice_end(advice, format(__VA_ARGS__))

/* Rounds down to three figures, which are easier to type. */
double advice_rounded(double count);
