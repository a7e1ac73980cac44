/* The stretches of a long trace: runs of chunks that a state opens and a summary closes. A reader
 * may play a stretch's summary in place of its events. */
#pragma once

#include "analyzer/base/list.h"
#include "common/format/record.h"

struct stretch {
    struct record head;
    uint64_t offset, end_offset; /* in the file */
    uint64_t end_position;
    const uint8_t *records; /* of its summary */
    size_t size;
    bool has_definitions;
    bool can_skip; /* its bytes are sound, and so are those on either side */

    /* For the replay. */
    bool is_skipped;
    uint64_t first_step, last_step; /* of the latest replay that skipped it */
};
typedef LIST(struct stretch) stretch_list;

/* Reads and checks all the chunks that lie before `end_offset`, up to the first damage, and unpacks
 * only the summaries. None is skipped yet. */
stretch_list stretches_find(int fd, uint64_t end_offset);
