/* Chooses the epochs and states to keep, and copies them. */
#include "interpose/writer/thinning.h"

#include <stdlib.h>
#include <string.h>

#include "interpose/journal/journal.h"
#include "interpose/journal/store.h"

enum {
    MAX_STATES = 64, /* that are kept without their epochs */
    STEP_BYTES = 256 << 10,
    PACE = 16, /* bytes copied for each that is written meanwhile */
};

/* Chunks of one kind and epoch that follow one another. The pieces cover the file. */
struct piece {
    uint64_t bytes;
    uint64_t time_us; /* when its epoch began */
    uint32_t magic, epoch;
    bool is_kept;
};

static struct {
    uint64_t cap_bytes;
    struct piece *pieces;
    size_t count, capacity;
    uint64_t end; /* of the last piece */
    uint32_t epoch;
    uint64_t epoch_us;
    uint32_t landmarks[LANDMARK_COUNT];

    bool is_under_way;
    uint64_t copied_to, paced_to; /* offsets in the file */
} file;

#define FOR_PIECES(piece) \
    for (struct piece *piece = file.pieces; piece < file.pieces + file.count; piece++)

bool thinning_set_up(uint64_t cap_bytes)
{
    memset(&file, 0, sizeof file);
    file.cap_bytes = cap_bytes;
    file.end = store_chunks_end();
    file.capacity = 64;
    file.pieces = calloc(file.capacity, sizeof *file.pieces);
    return file.pieces;
}

void thinning_begin_epoch(uint64_t time_us)
{
    file.epoch++;
    file.epoch_us = time_us;
}

uint32_t thinning_epoch(void)
{
    return file.epoch;
}

void thinning_set_landmark(enum landmark landmark, uint32_t epoch)
{
    file.landmarks[landmark] = epoch;
}

static void append(struct piece piece)
{
    struct piece *last = file.pieces + file.count - (file.count > 0);
    if (file.count && last->magic == piece.magic &&
        (last->epoch == piece.epoch || piece.magic == VLMT_DEFINITIONS_MAGIC))
        last->bytes += piece.bytes;
    else
        file.pieces[file.count++] = piece;
}

uint64_t thinning_add_piece(uint32_t magic)
{
    if (file.count == file.capacity) {
        struct piece *grown = reallocarray(file.pieces, 2 * file.capacity, sizeof *grown);
        if (!grown) {
            journal_give_up("the host is out of memory");
            return 0;
        }
        file.pieces = grown;
        file.capacity *= 2;
    }
    uint64_t bytes = store_chunks_end() - file.end;
    file.end += bytes;
    append((struct piece){bytes, file.epoch_us, magic, file.epoch, true});
    return bytes;
}

static uint64_t kept_bytes(void)
{
    uint64_t bytes = 0;
    FOR_PIECES (piece)
        bytes += piece->is_kept ? piece->bytes : 0;
    return bytes;
}

/* Returns false if that would keep more than `budget_bytes` in all, or if its events are gone. */
static bool keep_epoch(uint32_t epoch, uint64_t budget_bytes)
{
    uint64_t bytes = kept_bytes();
    bool has_events = epoch == file.epoch;
    FOR_PIECES (piece) {
        bytes += piece->epoch == epoch && !piece->is_kept ? piece->bytes : 0;
        has_events |= piece->epoch == epoch && piece->magic == VLMT_EVENTS_MAGIC;
    }
    if (!has_events || bytes > budget_bytes)
        return false;
    FOR_PIECES (piece)
        piece->is_kept |= piece->epoch == epoch;
    return true;
}

/* Spreads them evenly over the life of the process. */
static void keep_states(uint64_t budget_bytes)
{
    uint64_t bytes = kept_bytes(), largest_bytes = 1, last_us = 0;
    FOR_PIECES (piece)
        if (piece->magic == VLMT_STATE_MAGIC && piece->bytes > largest_bytes)
            largest_bytes = piece->bytes;
    uint64_t count = bytes < budget_bytes ? (budget_bytes - bytes) / largest_bytes : 0;
    uint64_t spacing_us = file.epoch_us / (count < MAX_STATES ? count + 1 : MAX_STATES) + 1;
    FOR_PIECES (piece) {
        if (piece->magic != VLMT_STATE_MAGIC)
            continue;
        piece->is_kept |= piece->time_us >= last_us + spacing_us;
        last_us = piece->is_kept ? piece->time_us : last_us;
    }
}

static void choose(void)
{
    uint64_t share_bytes = file.cap_bytes / 16;
    FOR_PIECES (piece)
        piece->is_kept = piece->magic == VLMT_DEFINITIONS_MAGIC || !piece->epoch ||
                         piece->epoch + 1 >= file.epoch;
    for (int landmark = 0; landmark < LANDMARK_COUNT; landmark++)
        keep_epoch(file.landmarks[landmark], 9 * share_bytes);
    for (uint32_t epoch = file.epoch; epoch && keep_epoch(epoch, 7 * share_bytes);)
        epoch--;
    keep_states(8 * share_bytes);
}

/* Returns 0 or errno. */
static int copy_some(uint64_t bytes)
{
    uint64_t end = sizeof(struct vlmt_header);
    FOR_PIECES (piece) {
        end += piece->bytes;
        uint64_t part = end > file.copied_to ? end - file.copied_to : 0;
        if (piece->is_kept && part) {
            part = part < bytes ? part : bytes;
            bytes -= part;
            int error = store_copy(file.copied_to, part);
            if (error)
                return error;
        }
        file.copied_to += part;
        if (!bytes)
            break;
    }
    return 0;
}

static void forget_the_dropped(void)
{
    size_t count = file.count;
    file.count = 0;
    for (size_t i = 0; i < count; i++)
        if (file.pieces[i].is_kept)
            append(file.pieces[i]);
    file.end = store_chunks_end();
}

static void begin(void)
{
    choose();
    file.is_under_way = kept_bytes() <= file.cap_bytes / 8 * 5;
    file.copied_to = sizeof(struct vlmt_header);
    file.paced_to = file.end;
    if (!file.is_under_way)
        journal_give_up(store_explain(STORE_IS_FULL));
}

void thinning_step(void)
{
    if (!file.is_under_way && file.end + 2 * store_ring_bytes() >= file.cap_bytes / 8 * 7)
        begin();
    if (!file.is_under_way)
        return;
    int error = copy_some(STEP_BYTES + PACE * (file.end - file.paced_to));
    file.paced_to = file.end;
    if (!error && file.copied_to < file.end)
        return;
    if (error)
        journal_give_up(strerror(error));
    else if (journal_switch_to_copy())
        forget_the_dropped();
    thinning_stop();
}

void thinning_stop(void)
{
    store_drop_copy();
    file.is_under_way = false;
}

bool thinning_is_under_way(void)
{
    return file.is_under_way;
}
