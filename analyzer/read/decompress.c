/* A thread for each chunk, since starting one costs little beside the unpacking. */
#include "analyzer/read/decompress.h"

#include <stdlib.h>

#include "analyzer/base/arena.h"

enum {
    MIN_AHEAD_BYTES = 256 << 10,
    STACK_BYTES = 256 << 10,
    MAX_AHEAD = 4, /* so that many ranks do not take twice the memory */
};
static int ahead_count;

/* The last records that were given back. Faulting in fresh pages would undo the threads' gain. */
static uint8_t *spare;

static void *unpack(void *argument)
{
    struct unpacking *job = argument;
    ZSTD_DCtx *decompressor = job->decompressor;
    ZSTD_inBuffer in = {job->frame, job->frame_bytes, 0};
    ZSTD_outBuffer out = {job->records, job->chunk.record_bytes, 0};
    ZSTD_DCtx_setParameter(decompressor, ZSTD_d_windowLogMax, 23);
    if (in.size == job->chunk.packed_bytes) {
        size_t size = ZSTD_decompressDCtx(decompressor, out.dst, out.size, in.src, in.size);
        job->record_bytes = size == out.size ? size : 0;
    } else if (!ZSTD_isError(ZSTD_decompressStream(decompressor, &out, &in))) {
        job->record_bytes = out.pos;
    }
    return NULL;
}

/* A thread that allocates would be given an arena, which takes 64 MiB of address space. */
static void make_room(struct unpacking *unpacking)
{
    if (!unpacking->records) {
        unpacking->records = need(realloc(spare, unpacking->chunk.record_bytes));
        unpacking->decompressor = need(ZSTD_createDCtx());
        spare = NULL;
    }
}

void unpacking_give_back(uint8_t *records)
{
    if (records) {
        free(spare);
        spare = records;
    }
}

bool unpacking_is_worth_starting(const struct vlmt_chunk *chunk)
{
    return chunk->record_bytes >= MIN_AHEAD_BYTES && ahead_count < MAX_AHEAD;
}

void unpacking_start(struct unpacking *unpacking)
{
    make_room(unpacking);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    unpacking->has_thread = !pthread_create(&unpacking->thread, &attributes, unpack, unpacking);
    pthread_attr_destroy(&attributes);
    ahead_count += unpacking->has_thread;
}

uint8_t *unpacking_finish(struct unpacking *unpacking, size_t *size)
{
    if (unpacking->has_thread) {
        pthread_join(unpacking->thread, NULL);
    } else if (unpacking->frame) {
        make_room(unpacking);
        unpack(unpacking);
    }
    ahead_count -= unpacking->has_thread;
    uint8_t *records = unpacking->records;
    *size = unpacking->record_bytes;
    free(unpacking->frame);
    ZSTD_freeDCtx(unpacking->decompressor);
    *unpacking = (struct unpacking){0};
    return records;
}

bool chunk_is_valid(const struct vlmt_chunk *chunk)
{
    return (chunk->magic == VLMT_EVENTS_MAGIC || chunk->magic == VLMT_DEFINITIONS_MAGIC ||
            chunk->magic == VLMT_STATE_MAGIC || chunk->magic == VLMT_SUMMARY_MAGIC) &&
           chunk->checksum == record_checksum(chunk, offsetof(struct vlmt_chunk, checksum)) &&
           chunk->record_bytes && chunk->record_bytes <= VLMT_MAX_CHUNK_BYTES &&
           chunk->packed_bytes <= ZSTD_COMPRESSBOUND(VLMT_MAX_CHUNK_BYTES);
}
