/* The segments of a GPU that have unused room, at one step. */
#pragma once

#include "analyzer/measure/address_map.h"

struct slack_segment {
    const struct replay_process *process;
    const struct address_map *map;
    const struct segment *segment;
    uint64_t unused_bytes;
};

struct slack_segments {
    const struct replay_gpu *gpu;   /* in the first replay */
    LIST(struct slack_segment) all; /* most unused first */
};

struct observer slack_segments_observer(struct slack_segments *segments,
                                        const struct replay_gpu *gpu, uint64_t step);
