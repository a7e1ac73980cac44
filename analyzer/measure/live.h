/* Follows a running launch, reading only what is new each time, and tells what is growing.
 *
 * Activations rise and fall all the time, so growth is that of a floor: the least held must
 * rise from each third of a window, of up to a minute, to the next. */
#pragma once

#include "analyzer/measure/last_minute.h"

struct grower {
    const struct replay_process *process;
    uint32_t stack;
    enum phase phase;
    uint64_t bytes, bytes_a_minute;
};

struct live_gpu {
    const struct replay_gpu *gpu;
    struct usage usage;
    uint64_t peak_bytes;   /* in use */
    uint64_t beyond_bytes; /* contexts and other processes, by the last reading */
    uint64_t free_bytes;
    struct room room;
    struct extremes last_minute;
    uint64_t bytes_a_minute; /* 0 unless it grows */
    uint64_t failures;
    bool was_starting; /* in the last minute */
    enum stage stage;
    LIST(struct grower) growers; /* fastest first */
};

struct live_view {
    const struct replay *replay;
    uint64_t age_us, window_us;
    size_t running_count;
    bool is_live;
    LIST(struct live_gpu) gpus;
};

/* Unless it `follows_growth`, it is cheaper, and nothing is seen to grow. */
struct live *live_new(struct launch_files *launch, bool follows_growth);
void live_free(struct live *live);

/* Reads what has been written since the last call. */
void live_advance(struct live *live);

/* For a launch that has ended: takes it off its GPUs, and lets the time pass until `time_us`. */
void live_bury(struct live *live, uint64_t time_us);

/* What this keeps may be freed by the caller. */
struct live_view live_view(struct live *live);
