/* The sums of an engine that profiles itself, gives the rest of its budget to the KV cache, and
 * will not start unless that holds one longest request. They say what other settings would leave.
 * Where the engine's own figures were seen, the present settings give exactly those. */
#pragma once

#include "analyzer/diagnose/forecast/future.h"

/* The settings of one start. A count that is not known is 0. */
struct plan {
    double fraction;
    double cache_bytes; /* if the cache has a size of its own */
    double context_tokens, batch_tokens, sequences;
    double pixel_share;  /* of the present limit */
    double offload_gib;  /* beyond what is offloaded now */
    double spread;       /* how many times as many GPUs share the model */
    bool joins_replicas; /* those GPUs are the other replicas' */
    bool profiles_images, ends_video, quantises, is_eager;
};

enum peak_part {
    PEAK_TOWER,   /* follows the encoders' tokens */
    PEAK_BATCH,   /* follows the batch's tokens */
    PEAK_SAMPLER, /* follows the sequences */
    PEAK_WARM_UP, /* follows nothing */
    PEAK_PART_COUNT
};

/* Bytes are those of one GPU. */
struct start_up {
    const struct evidence *evidence;
    struct plan now;
    bool cache_grows;   /* it is sized last, and the engine keeps a margin of its own */
    double free_bytes;  /* before the engine loaded */
    double fixed_bytes; /* all that stays, but for the cache; the next four are parts of it */
    double weights_bytes, layer_bytes, scratch_bytes, graph_bytes;
    double peak_bytes[PEAK_PART_COUNT];
    uint64_t seen_peak_bytes[PEAK_PART_COUNT]; /* without what is only guessed */
    double doubt_bytes;   /* for what the engine did not get far enough to show */
    double weights_doubt; /* likewise, as a share of the weights */
    bool has_tower;
    double image_tokens, video_tokens, image_pixels; /* the largest, or 0 */
};

/* Whether the engine is of that kind. */
bool start_up_applies(const struct evidence *evidence);

/* `forecast` is of the failure. With none it may be NULL. */
struct start_up start_up_of(const struct evidence *evidence, const struct forecast *forecast);

double start_up_peak_bytes(const struct start_up *start_up, const struct plan *plan,
                           enum peak_part part);

/* The highest fraction that is safe, and that still gives the cache more. */
double start_up_highest_fraction(const struct start_up *start_up, const struct plan *plan);

/* What the cache can count on. It may be negative. */
double start_up_cache_bytes(const struct start_up *start_up, const struct plan *plan);

/* The longest context with which the engine would start, up to the present one; or 0. */
uint64_t start_up_context_tokens(const struct start_up *start_up, const struct plan *plan);
