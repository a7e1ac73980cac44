/* How one GPU came to be as it is: what is worth remembering of the allocations up to a moment. */
#pragma once

#include "analyzer/replay/replay.h"

/* Of the bytes in use, which leaves out what is cached. */
struct stage_growth {
    enum stage stage;
    uint64_t start_us;
    uint64_t peak_bytes, peak_phase_bytes[PHASE_COUNT]; /* each phase's own peak */
    uint64_t held_bytes; /* of what the stage allocated, at the moment */
};

/* One phase's activations rise and fall back: a run of the encoder, say. */
struct run {
    uint64_t number, start_step;
    uint64_t floor_bytes, peak_bytes;
    uint64_t survived_bytes; /* the largest rise of the runs before this one */
    bool is_marked_off;      /* by another phase's work, so its start is certain */
};

/* Where a model's weights begin to arrive. */
struct load {
    size_t process; /* in the replay's list */
    uint64_t step, time_us;
    uint32_t stack;
};

struct history {
    LIST(struct stage_growth) stages;
    uint64_t startup_peak_bytes[PHASE_COUNT]; /* while loading, profiling or warming up */
    uint64_t first_steps[PHASE_COUNT];        /* 0 if the phase never had memory */
    struct run runs[PHASE_COUNT];
    uint64_t sizing_free_bytes; /* what the program last read as free before it made a KV cache */
    struct load first_load, second_load; /* the second repeats the first, which is still there */

    /* Private. */
    struct weights_log *weights;
    struct stack_sizes *sizes, **recent_sizes;
};

/* Takes each allocation, tensor and reading on the GPU, and the failure if that is the moment. */
void history_see(struct history *history, const struct step *step);

/* The most that one place in the model asked for in the runs that are over, or 0. */
uint64_t history_earlier_size(const struct history *history, const struct replay_process *process,
                              uint32_t stack);

/* How often a stack allocated activations in its latest run. */
uint64_t history_run_count(const struct history *history, const struct replay_process *process,
                           uint32_t stack);
