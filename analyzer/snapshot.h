/* The second pass over a launch: each GPU as it stood at one moment, and how it got there. */
#pragma once

#include "analyzer/survey.h"

struct moment {
    enum moment_kind {
        AT_DEFAULT,
        AT_FAILURE,
        AT_PEAK,
        AT_END,
        AT_TIME
    } kind;
    uint64_t step;    /* for AT_FAILURE */
    uint64_t time_us; /* for AT_TIME */
};

/* All that one stack of one process holds. */
struct holder {
    const struct replay_process *process; /* the survey's */
    uint32_t stack;
    struct label label;
    uint64_t bytes, count;
};

/* Of the bytes in use, which leaves out what is cached. */
struct stage_growth {
    enum stage stage;
    uint64_t start_us, peak_bytes;
    int64_t change_bytes;
};

/* usage.held_bytes + untracked + free - oversubscribed = total. */
struct gpu_snapshot {
    const struct replay_gpu *gpu; /* the survey's */
    uint64_t time_us;
    struct usage usage;
    uint64_t total_bytes, untracked_bytes, free_bytes, oversubscribed_bytes;
    bool is_free_measured; /* if not, untracked is 0 and free is only what is left */
    size_t process_count;
    LIST(struct holder) holders; /* largest first */
    LIST(struct stage_growth) stages;
    uint64_t startup_peak_bytes[PHASE_COUNT]; /* while loading, profiling or warming up */
};

/* Returns one snapshot for each of the survey's GPUs. At a peak or the end, each has its own time.
 */
struct gpu_snapshot *snapshot_take(const struct survey *survey, struct moment moment);
