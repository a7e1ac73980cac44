/* What each GPU would need under other settings, for an engine that deals whole layers out to its
 * GPUs, each with its part of the KV cache, and then makes one buffer for its largest batch. */
#pragma once

#include "analyzer/diagnose/evidence.h"

enum {
    PLAN_MAX_GPUS = 16
};

enum plan_knob {
    PLAN_BATCH,   /* tokens */
    PLAN_CONTEXT, /* tokens */
    PLAN_LAYERS,  /* on GPUs; the output layer is one */
    PLAN_KNOB_COUNT
};

struct plan {
    uint64_t knobs[PLAN_KNOB_COUNT];
    double shares[PLAN_MAX_GPUS]; /* of the layers, in any unit */
    double cache_width;           /* beside 16 bits */
    bool has_vision;              /* on a GPU */
};

/* Sizes are as the trace shows them, and from the model's shape where the run ended too soon. */
struct layout {
    const struct evidence *evidence;
    struct plan now;
    bool is_context_known; /* or else the plan's is only what the cache suggests */
    size_t gpu_count;
    struct layout_gpu {
        const struct gpu_snapshot *gpu;
        double room_bytes; /* for all that a plan counts */
    } gpus[PLAN_MAX_GPUS];
    double layer_bytes, output_bytes, vision_bytes;
    double token_bytes,
        window_bytes;     /* of one layer's cache at 16 bits: for each token, and fixed */
    double buffer_factor; /* by which the buffer was seen to exceed its estimate */
};

/* Returns false if this is no such engine, or too little is known of the model. */
bool layout_learn(const struct evidence *evidence, struct layout *layout);

bool layout_fits(const struct layout *layout, const struct plan *plan);

/* Makes the plan's shares the numbers of layers that leave the most room on the fullest GPU. */
void layout_deal_evenly(const struct layout *layout, struct plan *plan);

/* Of the KV cache in force, beside 16 bits. */
double layout_cache_width(const struct launch_config *setup, enum role role);
