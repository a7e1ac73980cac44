/* Gives records a zstd frame and a chunk's header, and keeps the chunks. */
#include "interpose/writer/backlog.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "interpose/base/at_fork.h"
#include "interpose/journal/journal.h"
#include "interpose/writer/landmarks.h"

enum {
    MAX_FRAME_BYTES = ZSTD_COMPRESSBOUND(JOURNAL_MAX_RING_BYTES),
    MAX_START_UP_BYTES = 8 << 20,
};

static ZSTD_CCtx *compressor;
static uint8_t *packed;

static struct {
    struct pieces chunks;
    uint64_t next_number, sum;
} backlog;
AT_FORK_RESET(backlog);

bool backlog_set_up(void)
{
    compressor = ZSTD_createCCtx();
    packed = malloc(sizeof(struct vlmt_chunk) + MAX_FRAME_BYTES);
    if (!compressor || !packed)
        return false;
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_windowLog, 19);
    return true;
}

/* Returns the size of the frame, or zstd's error. A cut file can be read up to its last whole
 * block, so the first blocks are small. */
static size_t compress(uint64_t position, const void *records, size_t size, ZSTD_outBuffer out)
{
    for (ZSTD_inBuffer in = {.src = records}; in.size < size;) {
        size_t block = 256 + (position + in.size) / 4;
        in.size = size - in.size > block ? in.size + block : size;
        size_t left =
            ZSTD_compressStream2(compressor, &out, &in, in.size < size ? ZSTD_e_flush : ZSTD_e_end);
        if (ZSTD_isError(left))
            return left;
    }
    return out.pos;
}

size_t backlog_add(uint32_t magic, uint32_t kept_as, uint64_t position, const void *records,
                   size_t size)
{
    struct vlmt_chunk chunk = {
        .magic = magic, .position = position, .record_bytes = (uint32_t)size};
    size_t frame_bytes = compress(position, records, size,
                                  (ZSTD_outBuffer){packed + sizeof chunk, MAX_FRAME_BYTES, 0});
    if (ZSTD_isError(frame_bytes)) {
        journal_give_up(ZSTD_getErrorName(frame_bytes));
        return 0;
    }
    chunk.packed_bytes = (uint32_t)frame_bytes;
    chunk.checksum = record_checksum(&chunk, offsetof(struct vlmt_chunk, checksum));
    memcpy(packed, &chunk, sizeof chunk);

    size_t bytes = sizeof chunk + frame_bytes;
    void *data = malloc(bytes);
    if (!data ||
        !pieces_add(&backlog.chunks,
                    (struct piece){bytes, landmarks.epoch_start_us, kept_as, landmarks.epoch,
                                   .number = backlog.next_number++, .data = data})) {
        free(data);
        journal_give_up("the host is out of memory");
        return 0;
    }
    memcpy(data, packed, bytes);
    backlog.sum = record_sum_chunk(backlog.sum, packed, bytes);
    return bytes;
}

uint64_t backlog_take_sum(void)
{
    uint64_t sum = backlog.sum;
    backlog.sum = 0;
    return sum;
}

void backlog_thin(uint64_t cap_bytes)
{
    uint64_t bytes = cap_bytes / 8 < MAX_START_UP_BYTES ? cap_bytes / 8 : MAX_START_UP_BYTES;
    pieces_choose(&backlog.chunks, (struct budget){bytes, 3 * bytes, 0, 3 * bytes / 2});
    size_t count = 0;
    FOR_PIECES (chunk, &backlog.chunks) {
        if (chunk->is_kept)
            backlog.chunks.items[count++] = *chunk;
        else
            free(chunk->data);
    }
    backlog.chunks.count = count;
}

struct pieces backlog_since(uint64_t number)
{
    size_t first = backlog.chunks.count;
    while (first && backlog.chunks.items[first - 1].number >= number)
        first--;
    return (struct pieces){backlog.chunks.items ? backlog.chunks.items + first : NULL,
                           backlog.chunks.count - first, 0};
}
