/* Turns a trace file back into records, saving what it can from a damaged one. */
#include "analyzer/read/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "analyzer/base/arena.h"
#include "common/base/text.h"
#include "common/format/header.h"
#include "common/format/traits.h"

/* No tracer comes near these. docs/development/bounds.md lists them. */
enum {
    MAX_EXPANSION = 16384,
    MAX_FACTS = 1 << 16,
    MAX_TEXT_BYTES = 128 << 20,
    MAX_RULES_RECORDS = 4,
};

static const char cut_short[] = "is cut short; everything before the cut was read";
static const char damaged[] = "is damaged; the damaged part was skipped";

static void note_damage(struct trace *trace, const char *damage)
{
    if (!trace->damage)
        trace->damage = damage;
}

static size_t read_at(int fd, void *out, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(fd, (char *)out + done, size - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            break;
        done += (size_t)got;
    }
    return done;
}

static const char *read_header(int fd, struct vlmt_header *header, bool *is_sound)
{
    size_t size = read_at(fd, header, sizeof *header, 0);
    if (!size)
        return "is empty";
    if (memcmp(header->magic, VLMT_MAGIC,
               size < sizeof header->magic ? size : sizeof header->magic) != 0)
        return "is not a vlmtrace trace";
    if (size >= offsetof(struct vlmt_header, pid) && header->version > VLMT_VERSION)
        return format("is in a newer format (%u) than this vlmtrace reads (%d); upgrade vlmtrace",
                      header->version, VLMT_VERSION);
    if (size < sizeof *header)
        return "is cut short within its header, and holds no events";
    *is_sound = header_decode(header);
    return NULL;
}

/* Returns false if the file has less of the journal than the header says. */
static bool copy_journal(struct trace *trace, int fd)
{
    const struct vlmt_header *header = &trace->header;
    uint64_t size = (header->journal_end - header->journal_start) & HEADER_VALUE_MASK;
    trace->journal_bytes = 0;
    if (!size || trace->is_peeked)
        return true;
    if (!header->journal_offset || header->journal_size > VLMT_MAX_CHUNK_BYTES ||
        size > header->journal_size)
        return false;

    uint64_t at = (header->journal_start & HEADER_VALUE_MASK) % header->journal_size;
    size_t first = size < header->journal_size - at ? size : header->journal_size - at;
    trace->journal = keep_zeroed(size, 1);
    trace->journal_bytes = read_at(fd, trace->journal, first, header->journal_offset + at);
    if (trace->journal_bytes == first)
        trace->journal_bytes +=
            read_at(fd, trace->journal + first, size - first, header->journal_offset);
    return trace->journal_bytes == size;
}

static bool is_journal_sound(const struct trace *trace)
{
    const struct vlmt_header *header = &trace->header;
    if (trace->is_peeked)
        return true;
    if (header->version == 1) { /* its seal can be read in mid-change */
        uint64_t size = header->journal_seal >> 32;
        return !size || trace->is_running ||
               (size <= trace->journal_bytes &&
                record_checksum(trace->journal, size) == (uint32_t)header->journal_seal);
    }
    uint16_t sum = (uint16_t)(header->journal_start >> 48);
    for (size_t i = 0; i < trace->journal_bytes; i++)
        sum = stream_sum(sum, trace->journal[i]);
    return sum == header->journal_end >> 48;
}

/* The writer may retire or move the journal during the copy, or be writing the header. */
static bool take_snapshot(struct trace *trace, int fd, bool is_locked)
{
    for (int attempt = 0; attempt < 100; attempt++) {
        bool is_whole = copy_journal(trace, fd), is_sound;
        bool may_be_torn = is_locked && attempt < 3 &&
                           !(trace->is_header_sound && is_whole && is_journal_sound(trace));
        struct vlmt_header after;
        if (read_header(fd, &after, &is_sound) ||
            (after.journal_start == trace->header.journal_start &&
             after.journal_offset == trace->header.journal_offset &&
             after.chunks_end == trace->header.chunks_end && !may_be_torn))
            return is_whole;
        trace->header = after;
        trace->is_header_sound = is_sound;
    }
    trace->journal_bytes = 0;
    return false;
}

/* Only the file that the process wrote can show, by its lock, whether the process lives. */
static bool may_be_running(const struct trace *trace, int fd)
{
    const struct vlmt_header *header = &trace->header;
    if (trace->is_running || header->ending & VLMT_EXITED)
        return false;
    if (header->flags & VLMT_IS_COPY)
        return header->flags & VLMT_MAY_HAVE_BEEN_RUNNING;
    return header->ending & VLMT_STOPPED || !header->file_id ||
           header->file_id != header_file_id(fd);
}

static const char *inspect(struct trace *trace, int fd)
{
    struct stat status;
    if (fstat(fd, &status) || !S_ISREG(status.st_mode))
        return "is not a regular file";
    const char *trouble = read_header(fd, &trace->header, &trace->is_header_sound);
    if (trouble)
        return trouble;
    /* The header is read again after the lock is tried, in case the process exits in between. */
    bool is_locked = flock(fd, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
    if ((trouble = read_header(fd, &trace->header, &trace->is_header_sound)))
        return trouble;

    bool has_journal = take_snapshot(trace, fd, is_locked);
    struct vlmt_header *header = &trace->header;
    trace->is_running =
        (is_locked || header->flags & VLMT_WAS_RUNNING) && !(header->ending & VLMT_EXITED);
    trace->may_be_running = may_be_running(trace, fd);
    trace->file_bytes = fstat(fd, &status) ? 0 : (uint64_t)status.st_size;
    trace->inode = status.st_ino;
    trace->own_start_us = header->start_time_us;
    if (!trace->is_header_sound)
        note_damage(trace, "has a damaged header");
    if (!trace->is_header_sound && !header->chunks_end)
        header->chunks_end = header->journal_offset ? header->journal_offset : trace->file_bytes;
    if (!has_journal || header->chunks_end > trace->file_bytes)
        note_damage(trace, cut_short);
    if (!is_journal_sound(trace))
        note_damage(trace, "has a damaged journal, so its last events may be wrong");
    header->launch[sizeof header->launch - 1] = '\0';
    return NULL;
}

static const char *open_once(struct trace *trace, const char *path, bool is_peeked,
                             bool *is_replaced)
{
    *trace = (struct trace){
        .path = path, .name = text_base_name(path), .fd = -1, .is_peeked = is_peeked};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? "does not exist" : format("cannot be read: %s", strerror(errno));
    const char *trouble = inspect(trace, fd);
    struct stat status;
    *is_replaced = !fstat(fd, &status) && !status.st_nlink && S_ISREG(status.st_mode);
    if (!trouble && trace->is_running && !is_peeked)
        trace->fd = fd;
    else
        close(fd);
    return trouble;
}

/* A writer unlocks its old file just after a thinned copy has taken that one's place. */
static const char *open_latest(struct trace *trace, const char *path, bool is_peeked)
{
    bool is_replaced = false;
    const char *trouble = open_once(trace, path, is_peeked, &is_replaced);
    return is_replaced && !trace->is_running ? open_once(trace, path, is_peeked, &is_replaced)
                                             : trouble;
}

const char *trace_open(struct trace *trace, const char *path)
{
    return open_latest(trace, path, false);
}

const char *trace_peek(struct trace *trace, const char *path)
{
    return open_latest(trace, path, true);
}

const char *trace_adopt(struct trace *trace, const char *path, int fd)
{
    *trace = (struct trace){.path = path, .name = text_base_name(path), .fd = fd};
    return inspect(trace, fd);
}

void trace_close(struct trace *trace)
{
    if (trace->fd >= 0)
        close(trace->fd);
    trace->fd = -1;
}

static void forget_unpacking(struct trace_reader *reader)
{
    size_t size;
    unpacking_give_back(unpacking_finish(&reader->unpacking, &size));
}

void trace_resume(struct trace_reader *reader)
{
    struct trace *trace = reader->trace, fresh;
    const void *mark = keep_mark();
    if (reader->is_refused || trace_open(&fresh, trace->path) ||
        fresh.header.start_time_us != trace->own_start_us) {
        trace->is_running = false;
        return;
    }
    forget_unpacking(reader);
    reader->stretches = (stretch_list){0};
    if (fresh.inode != trace->inode || fresh.header.rewrites != trace->header.rewrites)
        reader->offset = sizeof trace->header;
    reader->journal = need(realloc(reader->journal, fresh.journal_bytes + 1));
    if (fresh.journal_bytes)
        memcpy(reader->journal, fresh.journal, fresh.journal_bytes);
    fresh.journal = reader->journal;
    fresh.header.start_time_us = trace->header.start_time_us;
    fresh.damage = trace->damage ? trace->damage : fresh.damage;
    keep_no_more(mark);
    trace_close(trace);
    *trace = fresh;
    reader->is_in_journal = false;
}

void trace_begin(struct trace_reader *reader, struct trace *trace)
{
    *reader = (struct trace_reader){.trace = trace, .offset = sizeof trace->header};
}

void trace_end(struct trace_reader *reader)
{
    forget_unpacking(reader);
    unpacking_give_back(reader->records);
    free(reader->journal);
    reader->records = reader->journal = NULL;
}

static bool expands_too_much(const struct vlmt_chunk *chunk)
{
    return chunk->record_bytes / MAX_EXPANSION > chunk->packed_bytes + sizeof *chunk;
}

/* Finds the next chunk's header, searching past damage, and moves the offset beyond it. */
static bool find_chunk(struct trace_reader *reader, int fd, struct vlmt_chunk *chunk)
{
    const struct trace *trace = reader->trace;
    uint64_t end =
        trace->header.chunks_end < trace->file_bytes ? trace->header.chunks_end : trace->file_bytes;
    uint8_t window[4096];
    while (reader->offset + sizeof *chunk <= end) {
        size_t size = read_at(fd, window, sizeof window, reader->offset);
        if (size < sizeof *chunk)
            break;
        for (size_t at = 0; at + sizeof *chunk <= size && reader->offset < end; at++) {
            memcpy(chunk, window + at, sizeof *chunk);
            if (chunk_is_valid(chunk)) {
                reader->offset += sizeof *chunk;
                return true;
            }
            note_damage(reader->trace, damaged);
            reader->offset++;
        }
    }
    return false;
}

static void start_run(struct trace_reader *reader, uint64_t position, const uint8_t *records,
                      size_t size)
{
    if (position > reader->position) {
        note_damage(reader->trace, damaged);
        reader->has_gap = true;
    }
    /* Killed between storing a chunk and freeing the journal, a writer leaves both. */
    size_t seen = position < reader->position ? reader->position - position : 0;
    if (seen >= size)
        return;
    reader->cursor.next = records + seen;
    reader->cursor.end = records + size;
    reader->position = position + size;
}

static bool is_needed(const struct trace_reader *reader, const struct vlmt_chunk *chunk)
{
    uint64_t end = chunk->position + (chunk->magic == VLMT_EVENTS_MAGIC ? chunk->record_bytes : 0);
    if (end < reader->skipped_position || chunk->magic == VLMT_SUMMARY_MAGIC ||
        (reader->skipping && chunk->magic != VLMT_DEFINITIONS_MAGIC))
        return false;
    return end > reader->position ||
           (chunk->magic == VLMT_STATE_MAGIC && (reader->has_gap || reader->needs_state));
}

static void read_frame(struct trace_reader *reader, int fd, const struct vlmt_chunk *chunk,
                       uint64_t offset)
{
    uint8_t *frame = need(malloc(chunk->packed_bytes + 1));
    reader->unpacking = (struct unpacking){
        *chunk, offset, frame, .frame_bytes = read_at(fd, frame, chunk->packed_bytes, offset)};
}

/* Only a guess at the next chunk, so it notes no damage. */
static void read_ahead(struct trace_reader *reader, int fd, uint64_t offset)
{
    struct vlmt_chunk chunk;
    if (read_at(fd, &chunk, sizeof chunk, offset) == sizeof chunk && chunk_is_valid(&chunk) &&
        offset + sizeof chunk + chunk.packed_bytes <= reader->trace->header.chunks_end &&
        is_needed(reader, &chunk) && !expands_too_much(&chunk) &&
        unpacking_is_worth_starting(&chunk)) {
        read_frame(reader, fd, &chunk, offset + sizeof chunk);
        unpacking_start(&reader->unpacking);
    }
}

static void read_chunk(struct trace_reader *reader, int fd, const struct vlmt_chunk *chunk)
{
    size_t size;
    if (reader->unpacking.offset != reader->offset) {
        forget_unpacking(reader);
        read_frame(reader, fd, chunk, reader->offset);
    }
    unpacking_give_back(reader->records);
    reader->records = unpacking_finish(&reader->unpacking, &size);
    if (size != chunk->record_bytes)
        note_damage(reader->trace, damaged);
    reader->cursor.next = reader->cursor.end = reader->records;
    reader->state_position = chunk->magic == VLMT_STATE_MAGIC ? chunk->position : 0;
    if (chunk->magic != VLMT_EVENTS_MAGIC)
        reader->cursor.end += size;
    else if (size)
        start_run(reader, chunk->position, reader->records, size);
}

/* A finished file is opened for each chunk, so that the limit on descriptors limits no launch. */
static int open_for_a_while(const struct trace *trace)
{
    return trace->fd >= 0 ? trace->fd : open(trace->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

stretch_list trace_stretches(const struct trace *trace)
{
    int fd = open_for_a_while(trace);
    stretch_list stretches =
        fd >= 0 ? stretches_find(fd, trace->header.chunks_end) : (stretch_list){0};
    if (fd >= 0 && fd != trace->fd)
        close(fd);
    return stretches;
}

/* Returns whether the next records are a summary's. */
static bool load_summary(struct trace_reader *reader)
{
    stretch_list all = reader->stretches;
    reader->summarised = NULL;
    while (reader->next_stretch < all.count &&
           all.items[reader->next_stretch].offset < reader->offset)
        reader->next_stretch++;
    if (reader->next_stretch < all.count &&
        all.items[reader->next_stretch].offset == reader->offset) {
        struct stretch *next = &all.items[reader->next_stretch++];
        next->is_skipped &= !reader->wants_events && !reader->has_gap &&
                            reader->position == next->head.stretch.position;
        reader->skipping = next->is_skipped ? next : NULL;
    }
    struct stretch *stretch = reader->skipping;
    if (!stretch || (stretch->has_definitions && reader->offset < stretch->end_offset))
        return false;
    reader->cursor.next = stretch->records;
    reader->cursor.end = stretch->records + stretch->size;
    reader->offset = stretch->end_offset;
    reader->position = stretch->end_position;
    reader->summarised = stretch;
    reader->skipping = NULL;
    reader->needs_state = true;
    return true;
}

static bool load_chunk(struct trace_reader *reader)
{
    const struct trace *trace = reader->trace;
    struct vlmt_chunk chunk;
    if (load_summary(reader))
        return true;
    int fd = open_for_a_while(trace);
    bool is_found = fd >= 0 && find_chunk(reader, fd, &chunk);
    if (is_found && expands_too_much(&chunk))
        trace_refuse(reader, "a chunk that expands more than 16,384 times");
    else if (is_found && is_needed(reader, &chunk))
        read_chunk(reader, fd, &chunk);
    reader->offset += is_found ? chunk.packed_bytes : 0;
    if (is_found && !reader->is_refused && !reader->unpacking.frame)
        read_ahead(reader, fd, reader->offset);
    if (fd >= 0 && fd != trace->fd)
        close(fd);
    return is_found;
}

void trace_refuse(struct trace_reader *reader, const char *excess)
{
    reader->trace->damage =
        format("is beyond what vlmtrace reads: it has %s. The rest was not read", excess);
    reader->cursor.next = reader->cursor.end;
    reader->is_in_journal = reader->is_refused = true;
}

/* Counts the text that a replay holds on to. */
static bool is_within_limits(struct trace_reader *reader, const struct record *record)
{
    if (record->type == VLMT_MARK || record->type == VLMT_NEIGHBOUR)
        return true;
    reader->text_bytes += record->text_bytes;
    reader->facts += record->type != VLMT_STRING;
    reader->rules += record->type == VLMT_RULES;
    const char *excess = reader->text_bytes > MAX_TEXT_BYTES ? "over 128 MiB of text"
                         : reader->facts > MAX_FACTS         ? "over 65,536 facts and notes"
                         : reader->rules > MAX_RULES_RECORDS ? "over 4 sets of rules"
                                                             : NULL;
    if (excess)
        trace_refuse(reader, excess);
    return !excess;
}

bool trace_next(struct trace_reader *reader, struct record *record)
{
    struct trace *trace = reader->trace;
    for (;;) {
        enum record_result result = record_next(&reader->cursor, record);
        if (result == RECORD_OK && record->type == VLMT_STATE_END && reader->state_position) {
            reader->position = reader->state_position;
            reader->has_gap = reader->needs_state = false;
        }
        if (result == RECORD_OK && record->text && trace->filter &&
            !trace->filter(trace->filter_argument, record))
            continue;
        if (result == RECORD_OK)
            return (!record->text && !record_traits(record->type)->text) ||
                   is_within_limits(reader, record);
        if (result == RECORD_BROKEN)
            note_damage(trace, damaged);
        if (reader->is_in_journal) {
            unpacking_give_back(
                reader->records); /* a launch may have thousands of traces that have ended */
            reader->records = NULL;
            return false;
        }
        if (!load_chunk(reader)) {
            reader->is_in_journal = true;
            /* The header has only a position's low 48 bits. */
            int64_t step = (int64_t)((trace->header.journal_start - reader->position) << 16) >> 16;
            if (trace->journal_bytes || step > 0)
                start_run(reader, reader->position + (uint64_t)step, trace->journal,
                          trace->journal_bytes);
        }
    }
}
