/* Each GPU's peaks over a whole launch, and how far its engine got with starting. */
#pragma once

#include "analyzer/measure/failures.h"
#include "analyzer/measure/gauge.h"
#include "analyzer/measure/moment.h"

struct gpu_summary {
    struct usage peak;
    uint64_t peak_step, peak_us;
    struct usage started_peak; /* the same, from when it has started and has a KV cache */
    uint64_t started_peak_step, started_peak_us; /* 0 unless the peak itself came before that */
    bool is_peak_early;
    uint64_t peak_phase_bytes[PHASE_COUNT]; /* each phase's own peak, with no unused segments */
    uint64_t peak_phase_steps[PHASE_COUNT];
    uint64_t peak_used_bytes;      /* likewise, of all phases together */
    uint64_t warm_up_vision_bytes; /* the peak of those activations in start-up */
    struct usage busiest;          /* when least was left for a pass, leaving start-up aside */
    uint64_t busiest_beyond_bytes;
    struct gauge gauge;
    struct failure last_allocation; /* of a process that held most of the GPU. It did not fail */
    struct instant last;            /* of any process that uses the GPU */

    uint64_t query_step, query_us; /* of the program's last question about free memory */
    const struct replay_process *query_process;
    uint32_t query_stack;
    uint64_t queried_bytes; /* in use then */
    bool has_grown_since;
    bool has_started; /* the engine has made its KV cache, or has served */

    enum phase last_phase; /* private */
};
typedef LIST(struct gpu_summary) gpu_summary_list; /* in the order of the replay's GPUs */

struct observer gpu_summary_observer(gpu_summary_list *gpus);

/* Where a moment, which is not AT_DEFAULT, falls for this GPU. For a moment that all GPUs share,
 * the bytes are 0. */
struct instant gpu_summary_instant(const struct gpu_summary *gpu, struct moment moment);

/* When a moment is, on the GPU that holds most then. Returns 0 if there is no GPU. */
uint64_t gpu_summary_time_us(gpu_summary_list gpus, struct moment moment);
