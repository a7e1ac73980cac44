/* Gives records a zstd frame and a chunk's header. */
#include "interpose/writer/chunks.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "interpose/journal/journal.h"
#include "interpose/journal/store.h"

enum {
    MAX_FRAME_BYTES = ZSTD_COMPRESSBOUND(STORE_MAX_RING_BYTES)
};

static ZSTD_CCtx *compressor;
static uint8_t *packed;

bool chunks_set_up(void)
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

bool chunks_write(uint32_t magic, uint64_t position, const void *records, size_t size)
{
    struct vlmt_chunk chunk = {
        .magic = magic, .position = position, .record_bytes = (uint32_t)size};
    size_t frame_bytes = compress(position, records, size,
                                  (ZSTD_outBuffer){packed + sizeof chunk, MAX_FRAME_BYTES, 0});
    if (ZSTD_isError(frame_bytes)) {
        journal_give_up(ZSTD_getErrorName(frame_bytes));
        return false;
    }
    chunk.packed_bytes = (uint32_t)frame_bytes;
    chunk.checksum = record_checksum(&chunk, offsetof(struct vlmt_chunk, checksum));
    memcpy(packed, &chunk, sizeof chunk);
    return journal_add_chunk(packed, sizeof chunk + frame_bytes);
}
