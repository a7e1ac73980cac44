/* The model's passes on one GPU, up to a moment: how high each rose, and what it asked for. */
#pragma once

#include "analyzer/measure/allocation.h"

/* One phase's activations rise and fall back: the encoder's work on an image, say. */
struct pass {
    uint64_t number, start_step;
    uint64_t floor_bytes, peak_bytes;
    uint64_t survived_bytes; /* the largest rise of the passes before this one */
    bool is_marked_off;      /* by another phase's work, so its start is certain */
};

struct passes {
    struct pass latest[PHASE_COUNT];

    /* Private. */
    struct stack_sizes *sizes, **recent_sizes;
};

void passes_see(struct passes *passes, const struct allocation *allocation);

/* The most that one line of the model asked for in the passes that are over, or 0. */
uint64_t passes_earlier_size(const struct passes *passes, const struct replay_process *process,
                             uint32_t stack);

/* How often a stack allocated activations in its latest pass. */
uint64_t passes_allocation_count(const struct passes *passes, const struct replay_process *process,
                                 uint32_t stack);
