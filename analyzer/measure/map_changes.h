/* Follows one process's memory on one GPU as segments and blocks that come and go. */
#pragma once

#include "analyzer/measure/address_map.h"

struct change {
    enum change_kind {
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

/* Start it zeroed, but for the ordinal. The first changes add all that is live. */
struct changes {
    uint32_t ordinal;
    LIST(struct change) all;
    struct address_map map; /* after changes_end; to be freed with changes_free */

    /* Private. */
    struct live_block *live;
    uint64_t next_look_step;
    bool is_current;
};

/* Takes each of the process's steps from some point on. */
void changes_see(struct changes *changes, const struct step *step);
void changes_end(struct changes *changes, const struct replay_process *process, uint64_t time_us);
void changes_free(struct changes *changes);
