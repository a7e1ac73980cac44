/* The second pass over a launch: each GPU as it stood at one moment, and how it got there. */
#pragma once

#include "analyzer/measure/launch_summary.h"
#include "analyzer/measure/model_loads.h"
#include "analyzer/measure/passes.h"
#include "analyzer/measure/stages.h"

struct moment {
    enum moment_kind {
        AT_DEFAULT,
        AT_FAILURE,
        AT_PEAK,
        AT_END,
        AT_TIME
    } kind;
    uint64_t step;        /* for AT_FAILURE */
    uint64_t time_us;     /* for AT_TIME */
    bool is_once_started; /* for AT_PEAK: leaves out start-up, if the engine got through that */
};

extern const char *const moment_names[];

/* All that one stack of one process holds. */
struct holder {
    const struct replay_process *process; /* the summary's */
    uint32_t stack;
    struct label label;
    uint64_t bytes, count;
    uint64_t stranded_bytes; /* cached, in segments that it keeps from being released */
    struct birth first, last;
    uint64_t waves; /* a bit, by hash, for each wave that it has allocations from */
};

/* usage.held_bytes + untracked + others + free - oversubscribed = total. */
struct gpu_snapshot {
    const struct replay_gpu *gpu; /* the summary's */
    uint64_t time_us, step;
    struct usage usage;
    uint64_t total_bytes, untracked_bytes, others_bytes, free_bytes, oversubscribed_bytes;
    bool is_total_known;   /* if not, the total is only what the launch holds */
    bool is_free_measured; /* if not, untracked is 0 and free is only what is left */

    enum others_view {
        OTHERS_UNLISTED, /* NVML gave no list */
        OTHERS_MISNAMED, /* its pids are those of another namespace */
        OTHERS_KNOWN,
    } others_view;
    neighbour_list others;   /* outside the launch, largest first */
    neighbour_list siblings; /* of the launch, by NVML's account; all but the one that sampled */

    /* What the first reading showed to be in use beyond the launch's allocations. */
    uint64_t first_beyond_bytes, first_reading_us;

    size_t process_count;
    LIST(struct holder) holders; /* largest first */
    struct stages stages;
    struct passes passes;
    struct model_loads loads;
};

/* Returns one snapshot for each of the summary's GPUs. At a peak or the end, each has its own time.
 */
struct gpu_snapshot *snapshot_take(const struct launch_summary *summary, struct moment moment);
