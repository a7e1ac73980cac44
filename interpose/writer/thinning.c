/* Copies the pieces that are kept, and puts the copy in the file's place. */
#include "interpose/writer/thinning.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "interpose/base/at_fork.h"
#include "interpose/base/os.h"
#include "interpose/journal/journal.h"

enum {
    STEP_BYTES = 256 << 10,
    PACE = 16, /* bytes copied for each that is written meanwhile */
    RETRY_US = SECOND_US,
};

static struct {
    struct pieces pieces; /* they cover the file's chunks */
    struct trace_file copy;
    char *copy_path;
    uint64_t copied_to, paced_to; /* offsets in the file */
    uint64_t copy_end;
    uint64_t retry_us;
} thinning;

static bool append(struct piece piece)
{
    struct pieces *list = &thinning.pieces;
    struct piece *last = list->count ? &list->items[list->count - 1] : NULL;
    if (!last || last->magic != piece.magic ||
        (last->epoch != piece.epoch && piece.magic != VLMT_DEFINITIONS_MAGIC))
        return pieces_add(list, piece);
    last->bytes += piece.bytes;
    return true;
}

void thinning_add_chunk(const struct piece *chunk)
{
    if (!append((struct piece){chunk->bytes, chunk->time_us, chunk->magic, chunk->epoch,
                               .is_kept = true}))
        journal_give_up("the host is out of memory");
}

void thinning_forget_chunks(void)
{
    thinning.pieces.count = 0;
}

static bool copy_bytes(uint64_t offset, uint64_t size)
{
    char buffer[64 << 10];
    for (size_t part; size; size -= part, offset += part, thinning.copy_end += part) {
        part = size < sizeof buffer ? size : sizeof buffer;
        if (!trace_file_read(ring_file_handle(), buffer, part, offset) ||
            trace_file_write(&thinning.copy, buffer, part, thinning.copy_end))
            return false;
    }
    return true;
}

static bool copy_some(uint64_t bytes)
{
    uint64_t end = sizeof(struct vlmt_header);
    FOR_PIECES (piece, &thinning.pieces) {
        end += piece->bytes;
        uint64_t part = end > thinning.copied_to ? end - thinning.copied_to : 0;
        if (piece->is_kept && part) {
            part = part < bytes ? part : bytes;
            bytes -= part;
            if (!copy_bytes(thinning.copied_to, part))
                return false;
        }
        thinning.copied_to += part;
        if (!bytes)
            break;
    }
    return true;
}

static bool begin(uint64_t cap_bytes)
{
    uint64_t share = cap_bytes / 16, end = ring_file_chunks_end();
    uint64_t kept_bytes = pieces_choose(
        &thinning.pieces, (struct budget){2 * share, 9 * share, 7 * share, 8 * share});
    if (kept_bytes > 10 * share && kept_bytes > end / 2)
        return false;
    free(thinning.copy_path);
    if (asprintf(&thinning.copy_path, "%s" RING_FILE_COPY_SUFFIX, ring_file_handle()->path) < 0)
        thinning.copy_path = NULL;
    thinning.copied_to = thinning.copy_end = sizeof(struct vlmt_header);
    thinning.paced_to = end;
    bool is_reserved;
    return thinning.copy_path && !trace_file_create(&thinning.copy, thinning.copy_path) &&
           !trace_file_grow(&thinning.copy, 0, thinning.copy_end + kept_bytes, &is_reserved);
}

/* The copy is anybody's to change, too. */
static bool finish(void)
{
    struct vlmt_chunk first = {0};
    if (ring_file_damage() || !trace_file_is_in_place(&thinning.copy) ||
        !trace_file_read(&thinning.copy, &first, sizeof first, sizeof(struct vlmt_header)) ||
        first.magic != VLMT_EVENTS_MAGIC ||
        ring_file_prepare_in_copy(&thinning.copy, thinning.copy_end) ||
        journal_while_locked(ring_file_attach))
        return false;
    size_t count = thinning.pieces.count;
    thinning.pieces.count = 0;
    for (size_t i = 0; i < count; i++)
        if (thinning.pieces.items[i].is_kept)
            append(thinning.pieces.items[i]);
    trace_file_close(&thinning.copy);
    return true;
}

void thinning_step(uint64_t cap_bytes)
{
    uint64_t end = ring_file_chunks_end();
    if (!thinning_is_under_way() && (end + 2 * journal_ring_bytes() < cap_bytes / 8 * 7 ||
                                     os_monotonic_us() < thinning.retry_us))
        return;
    bool is_well = (thinning_is_under_way() || begin(cap_bytes)) &&
                   copy_some(STEP_BYTES + PACE * (end - thinning.paced_to)) &&
                   (thinning.copied_to < end || finish());
    thinning.paced_to = end;
    if (!is_well) {
        thinning_stop();
        thinning.retry_us = os_monotonic_us() + RETRY_US;
    }
}

void thinning_stop(void)
{
    if (thinning.copy.path && trace_file_is_in_place(&thinning.copy))
        unlink(thinning.copy.path);
    trace_file_close(&thinning.copy);
}

bool thinning_is_under_way(void)
{
    return thinning.copy.path;
}

static void forget_copy(void)
{
    trace_file_close(&thinning.copy);
    memset(&thinning, 0, sizeof thinning);
}
AT_FORK_CALL(forget_copy);
