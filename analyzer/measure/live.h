/* Follows a running launch, reading only what is new each time, and tells what is growing.
 *
 * Activations rise and fall all the time, so growth is that of a floor: the least held must
 * rise from each third of a window, of up to a minute, to the next. */
#pragma once

#include "analyzer/replay/replay.h"

struct grower {
    const struct replay_process *process;
    uint32_t stack;
    enum phase phase;
    uint64_t bytes, bytes_a_minute;
};

struct live_gpu {
    const struct replay_gpu *gpu;
    struct usage usage;
    uint64_t peak_bytes;                   /* in use */
    uint64_t beyond_bytes;                 /* contexts and other processes, by the last reading */
    uint64_t free_bytes, headroom_bytes;   /* the latter with what is cached */
    uint64_t bytes_a_minute, time_left_us; /* both 0 unless it grows */
    uint64_t failures;
    enum stage stage;
    LIST(struct grower) growers; /* fastest first */
};

struct live_view {
    const struct replay *replay;
    uint64_t age_us, window_us;
    size_t running_count;
    bool is_live;
    LIST(struct live_gpu) gpus;
    const struct live_gpu *tightest; /* that will be full first, or else has least room; or NULL */
};

struct live *live_new(struct launch_files *launch);
void live_free(struct live *live);

/* Reads what has been written since the last call. */
void live_advance(struct live *live);

/* What this keeps may be freed by the caller. */
struct live_view live_view(struct live *live);
