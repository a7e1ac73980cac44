/* Turns a chunk's frame into its records: when they are wanted, or earlier on another core. */
#pragma once

#include <pthread.h>
#include <zstd.h>

#include "common/format/record.h"

/* Whether these bytes are the header of a chunk. */
bool chunk_is_valid(const struct vlmt_chunk *chunk);

struct unpacking {
    struct vlmt_chunk chunk;
    uint64_t offset;    /* of the frame in its file */
    uint8_t *frame;     /* from malloc; NULL if there is nothing to unpack */
    size_t frame_bytes; /* fewer than the chunk says, if the file is cut */

    /* Private. */
    uint8_t *records;
    size_t record_bytes;
    ZSTD_DCtx *decompressor;
    pthread_t thread;
    bool has_thread;
};

/* Whether a thread would pay for this chunk, and not too many are held ahead already. */
bool unpacking_is_worth_starting(const struct vlmt_chunk *chunk);

/* Begins on a thread, if one can be had. The unpacking must stay in place until it is finished. */
void unpacking_start(struct unpacking *unpacking);

/* Returns the records, to be given back, and in *size how many of their bytes can be trusted. A cut
 * frame gives its whole blocks. Leaves the unpacking empty; for an empty one, returns NULL. */
uint8_t *unpacking_finish(struct unpacking *unpacking, size_t *size);
void unpacking_give_back(uint8_t *records);
