/* Each GPU as it stood at one moment, and how it got there. */
#pragma once

#include "analyzer/measure/launch_summary.h"
#include "analyzer/measure/stages.h"

/* usage.held_bytes + untracked + others + free - oversubscribed = total. */
struct gpu_snapshot {
    const struct replay_gpu *gpu; /* the summary's */
    uint64_t time_us, step;
    struct usage usage;
    uint64_t total_bytes, untracked_bytes, others_bytes, free_bytes, oversubscribed_bytes;
    bool is_total_known;   /* if not, the total is only what the launch holds */
    bool is_free_measured; /* if not, untracked is 0 and free is only what is left */
    uint64_t reading_us;   /* when it was measured */

    enum others_view {
        OTHERS_UNLISTED, /* NVML gave no list */
        OTHERS_MISNAMED, /* its pids are those of another namespace */
        OTHERS_KNOWN,
    } others_view;
    uint64_t listed_count;   /* of the processes that NVML counted, by any ids; or 0 */
    neighbour_list others;   /* outside the launch, largest first */
    neighbour_list siblings; /* of the launch, by NVML's account; all but the one that sampled */

    /* What the first reading showed to be in use beyond the launch's allocations. */
    uint64_t first_beyond_bytes, first_reading_us;

    size_t process_count;
    holder_list holders; /* largest first */

    struct stages stages; /* how it got there */
};

/* Returns one snapshot for each of the summary's GPUs. They have only their GPUs, steps and times,
 * until their observer has seen a repeat of the summary's replay. */
struct gpu_snapshot *snapshots_new(const struct launch_summary *summary, struct moment moment);
struct observer snapshots_observer(struct gpu_snapshot *snapshots, size_t count);
