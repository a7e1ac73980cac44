/* Walks the chunks, with a running sum of their bytes. */
#include "analyzer/read/stretches.h"

#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

#include "analyzer/base/amounts.h"
#include "analyzer/read/decompress.h"
#include "common/format/traits.h"

enum {
    WINDOW_BYTES = 2 * VLMT_MAX_CHUNK_BYTES,
    READ_BYTES = 256 << 10, /* stays in the processor's cache */
    MAX_SUMMARY_BYTES = 256 << 10,
    MAX_ALL_BYTES = 128 << 20,
};

struct walk {
    int fd;
    uint64_t end_offset;
    uint8_t *window;
    uint64_t window_offset, window_bytes;
    ZSTD_DCtx *decompressor;
    uint64_t all_bytes; /* of the summaries */
};

/* Returns NULL if the file has fewer. */
static const uint8_t *bytes_at(struct walk *walk, uint64_t offset, size_t size)
{
    if (offset + size > walk->end_offset)
        return NULL;
    if (offset < walk->window_offset || offset + size > walk->window_offset + walk->window_bytes) {
        ssize_t got = pread(walk->fd, walk->window, larger(size, READ_BYTES), (off_t)offset);
        walk->window_offset = offset;
        walk->window_bytes = got > 0 ? (uint64_t)got : 0;
    }
    return offset + size <= walk->window_offset + walk->window_bytes
               ? walk->window + (offset - walk->window_offset)
               : NULL;
}

/* A summary that holds anything else would leave the ledger in no state that makes sense. */
static bool read_summary(struct stretch *stretch)
{
    struct record_cursor cursor = {stretch->records, stretch->records + stretch->size, 0, 0};
    struct record record;
    enum record_result result;
    if (record_next(&cursor, &stretch->head) != RECORD_OK || stretch->head.type != VLMT_STRETCH)
        return false;
    while ((result = record_next(&cursor, &record)) == RECORD_OK)
        if (record.type != VLMT_POINT && record.type != VLMT_PHASES &&
            record.type != VLMT_READING && !record_has_flag(record.type, RECORD_IS_SAMPLE))
            return false;
    return result == RECORD_END;
}

static bool unpack_summary(struct walk *walk, const struct vlmt_chunk *chunk, const uint8_t *frame,
                           struct stretch *stretch)
{
    walk->all_bytes += chunk->record_bytes;
    if (chunk->record_bytes > MAX_SUMMARY_BYTES || walk->all_bytes > MAX_ALL_BYTES)
        return false;
    uint8_t *records = keep_zeroed(chunk->record_bytes, 1);
    stretch->records = records;
    stretch->size = chunk->record_bytes;
    return ZSTD_decompressDCtx(walk->decompressor, records, stretch->size, frame,
                               chunk->packed_bytes) == stretch->size &&
           read_summary(stretch);
}

/* Skipping a stretch takes the state of the next. One that follows a gap has that gap's state. */
static void mark_skippable(stretch_list stretches, uint64_t first_position)
{
    uint64_t position = first_position;
    for (size_t i = 0; i < stretches.count; i++) {
        struct stretch *stretch = &stretches.items[i];
        bool has_next = i + 1 < stretches.count && stretch[1].can_skip &&
                        stretch[1].offset == stretch->end_offset &&
                        stretch[1].head.stretch.position == stretch->end_position;
        bool follows_on = stretch->head.stretch.position == position;
        position = stretch->can_skip ? stretch->end_position : 0;
        stretch->can_skip &= has_next && follows_on;
    }
}

stretch_list stretches_find(int fd, uint64_t end_offset)
{
    struct walk walk = {fd, end_offset, need(malloc(WINDOW_BYTES)),
                        .decompressor = need(ZSTD_createDCtx())};
    stretch_list all = {0};
    struct stretch now = {0};
    struct vlmt_chunk chunk, before = {0};
    uint64_t sum = 0, first_position = 0, reached = 0;
    for (uint64_t offset = sizeof(struct vlmt_header);; before = chunk) {
        const uint8_t *bytes = bytes_at(&walk, offset, sizeof chunk);
        if (bytes)
            memcpy(&chunk, bytes, sizeof chunk);
        if (!bytes || !chunk_is_valid(&chunk) ||
            !(bytes = bytes_at(&walk, offset, sizeof chunk + chunk.packed_bytes)))
            break;
        if (chunk.magic == VLMT_STATE_MAGIC &&
            (before.magic != VLMT_STATE_MAGIC || before.position != chunk.position)) {
            now = (struct stretch){.offset = offset};
            first_position = all.count || reached != chunk.position ? first_position : reached;
            sum = 0;
        }
        offset += sizeof chunk + chunk.packed_bytes;
        now.has_definitions |= chunk.magic == VLMT_DEFINITIONS_MAGIC;
        reached = chunk.magic == VLMT_EVENTS_MAGIC ? chunk.position + chunk.record_bytes : reached;
        if (chunk.magic != VLMT_SUMMARY_MAGIC) {
            sum = record_sum_chunk(sum, bytes, sizeof chunk + chunk.packed_bytes);
        } else if (now.offset) {
            now.end_offset = offset;
            now.end_position = chunk.position;
            now.can_skip = unpack_summary(&walk, &chunk, bytes + sizeof chunk, &now) &&
                           now.head.stretch.chunks_sum == sum;
            *LIST_ADD(all) = now;
            now = (struct stretch){0};
        }
    }
    ZSTD_freeDCtx(walk.decompressor);
    free(walk.window);
    mark_skippable(all, first_position);
    return all;
}
