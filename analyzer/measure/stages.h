/* How one GPU grew in each stage of the engine's life, up to a moment. */
#pragma once

#include "analyzer/measure/allocation.h"
#include "analyzer/measure/holders.h"

/* Of the bytes in use, which leaves out what is cached. */
struct stage_growth {
    enum stage stage;
    uint64_t start_us;
    uint64_t peak_bytes, peak_phase_bytes[PHASE_COUNT]; /* each phase's own peak */
    uint64_t held_bytes; /* of what the stage allocated, at the moment */
};

struct stages {
    LIST(struct stage_growth) all;
    uint64_t startup_peak_bytes[PHASE_COUNT]; /* while loading, profiling or warming up */
    uint64_t first_steps[PHASE_COUNT];        /* 0 if the phase never had memory */
    /* The profile's peak of LLM activations, in the layers and after them. */
    uint64_t profile_layers_bytes, profile_logits_bytes;
    uint64_t sizing_free_bytes; /* what the program last read as free before it made a KV cache */
};

void stages_see(struct stages *stages, const struct allocation *allocation);
void stages_see_reading(struct stages *stages, const struct step *step);

/* Takes what is live at the moment. */
void stages_end(struct stages *stages, holder_list holders);
