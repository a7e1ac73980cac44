/* Follows one process's memory on one GPU as segments and blocks that come and go. */
#pragma once

#include "analyzer/measure/address_map.h"

struct map_change {
    enum map_change_kind {
        SEGMENT_ADDED,
        SEGMENT_REMOVED,
        BLOCK_ADDED,
        BLOCK_REMOVED,
        REQUEST_FAILED,
    } kind;
    uint64_t time_us, address, bytes;
    uint32_t stack;
    enum phase phase;
};

/* Start it zeroed, but for the user and the last step. The first changes add all that is live. */
struct map_changes {
    struct gpu_user user; /* in the first replay */
    uint64_t last_step;
    LIST(struct map_change) all;
    struct address_map map; /* at the last step */

    /* Private. */
    struct live_block *live;
    uint64_t next_look_step;
    bool is_current;
};

/* Follows at most `step_limit` steps. */
struct observer map_changes_observer(struct map_changes *changes, uint64_t step_limit);
