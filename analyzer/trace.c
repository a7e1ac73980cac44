/* Turns a trace file back into records, saving what it can from a damaged one. */
#include "analyzer/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "analyzer/support.h"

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

static const char *read_header(int fd, struct vlmt_header *header)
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
    return size < sizeof *header ? "is cut short within its header, and holds no events" : NULL;
}

/* Returns false if the file has less of the journal than the header says. */
static bool copy_journal(struct trace *trace, int fd)
{
    const struct vlmt_header *header = &trace->header;
    uint64_t size = header->journal_end - header->journal_start;
    trace->journal_bytes = 0;
    if (!size)
        return true;
    if (!header->journal_offset || header->journal_size > VLMT_MAX_CHUNK_BYTES ||
        size > header->journal_size)
        return false;

    uint64_t at = header->journal_start % header->journal_size;
    size_t first = size < header->journal_size - at ? size : header->journal_size - at;
    trace->journal = keep_zeroed(size, 1);
    trace->journal_bytes = read_at(fd, trace->journal, first, header->journal_offset + at);
    if (trace->journal_bytes == first)
        trace->journal_bytes +=
            read_at(fd, trace->journal + first, size - first, header->journal_offset);
    return trace->journal_bytes == size;
}

/* The writer may retire or move the journal during the copy. */
static bool take_snapshot(struct trace *trace, int fd)
{
    for (int attempt = 0; attempt < 100; attempt++) {
        bool is_whole = copy_journal(trace, fd);
        struct vlmt_header after;
        if (read_header(fd, &after) || (after.journal_start == trace->header.journal_start &&
                                        after.journal_offset == trace->header.journal_offset &&
                                        after.chunks_end == trace->header.chunks_end))
            return is_whole;
        trace->header = after;
    }
    trace->journal_bytes = 0;
    return false;
}

/* A live header can be read in mid-change. */
static bool is_seal_broken(const struct trace *trace)
{
    uint64_t size = trace->header.journal_seal >> 32;
    return size && !trace->is_running &&
           (size > trace->journal_bytes ||
            record_checksum(trace->journal, size) != (uint32_t)trace->header.journal_seal);
}

static const char *inspect(struct trace *trace, int fd)
{
    struct stat status;
    if (fstat(fd, &status) || !S_ISREG(status.st_mode))
        return "is not a regular file";
    const char *trouble = read_header(fd, &trace->header);
    if (trouble)
        return trouble;
    /* The header is read again after the lock is tried, in case the process exits in between. */
    bool is_locked = flock(fd, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
    if ((trouble = read_header(fd, &trace->header)))
        return trouble;

    bool has_journal = take_snapshot(trace, fd);
    struct vlmt_header *header = &trace->header;
    trace->is_running = is_locked && !(header->ending & VLMT_EXITED);
    trace->file_bytes = fstat(fd, &status) ? 0 : (uint64_t)status.st_size;
    if (header->checksum != record_checksum(header, offsetof(struct vlmt_header, checksum)))
        note_damage(trace, "has a damaged header");
    if (!has_journal || header->chunks_end > trace->file_bytes)
        note_damage(trace, cut_short);
    if (is_seal_broken(trace))
        note_damage(trace, "has a damaged journal, so its last events may be wrong");
    header->launch[sizeof header->launch - 1] = '\0';
    return NULL;
}

const char *trace_open(struct trace *trace, const char *path)
{
    *trace = (struct trace){.path = path};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? "does not exist" : format("cannot be read: %s", strerror(errno));
    const char *trouble = inspect(trace, fd);
    close(fd);
    return trouble;
}

void trace_begin(struct trace_reader *reader, struct trace *trace)
{
    *reader = (struct trace_reader){.trace = trace, .offset = sizeof trace->header};
}

void trace_end(struct trace_reader *reader)
{
    free(reader->records);
    reader->records = NULL;
}

static bool is_chunk(const struct vlmt_chunk *chunk)
{
    return chunk->magic == VLMT_CHUNK_MAGIC &&
           chunk->checksum == record_checksum(chunk, offsetof(struct vlmt_chunk, checksum)) &&
           chunk->record_bytes && chunk->record_bytes <= VLMT_MAX_CHUNK_BYTES &&
           chunk->packed_bytes <= ZSTD_COMPRESSBOUND(VLMT_MAX_CHUNK_BYTES);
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
            if (is_chunk(chunk)) {
                reader->offset += sizeof *chunk;
                return true;
            }
            note_damage(reader->trace, damaged);
            reader->offset++;
        }
    }
    return false;
}

/* Returns how many bytes of records can be trusted. A cut frame gives its whole blocks. */
static size_t unpack(const struct vlmt_chunk *chunk, ZSTD_inBuffer in, uint8_t *records)
{
    static ZSTD_DCtx *decompressor;
    if (!decompressor) {
        decompressor = need(ZSTD_createDCtx());
        ZSTD_DCtx_setParameter(decompressor, ZSTD_d_windowLogMax, 23);
    }
    if (in.size == chunk->packed_bytes) {
        size_t size =
            ZSTD_decompressDCtx(decompressor, records, chunk->record_bytes, in.src, in.size);
        return size == chunk->record_bytes ? size : 0;
    }
    ZSTD_outBuffer out = {records, chunk->record_bytes, 0};
    ZSTD_DCtx_reset(decompressor, ZSTD_reset_session_only);
    return ZSTD_isError(ZSTD_decompressStream(decompressor, &out, &in)) ? 0 : out.pos;
}

static void start_run(struct trace_reader *reader, uint64_t position, const uint8_t *records,
                      size_t size)
{
    if (position > reader->position)
        note_damage(reader->trace, damaged);
    /* Killed between storing a chunk and freeing the journal, a writer leaves both. */
    size_t seen = position < reader->position ? reader->position - position : 0;
    if (seen >= size)
        return;
    reader->cursor.next = records + seen;
    reader->cursor.end = records + size;
    reader->position = position + size;
}

/* The file is opened for each chunk, so that the limit on descriptors does not limit a launch. */
static bool load_chunk(struct trace_reader *reader)
{
    struct vlmt_chunk chunk;
    int fd = open(reader->trace->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_found = fd >= 0 && find_chunk(reader, fd, &chunk);
    if (is_found) {
        uint8_t *packed = need(malloc(chunk.packed_bytes + 1));
        ZSTD_inBuffer in = {packed, read_at(fd, packed, chunk.packed_bytes, reader->offset), 0};
        reader->records = need(realloc(reader->records, chunk.record_bytes));
        size_t size = unpack(&chunk, in, reader->records);
        free(packed);
        if (size != chunk.record_bytes)
            note_damage(reader->trace, damaged);
        if (size)
            start_run(reader, chunk.position, reader->records, size);
        reader->offset += chunk.packed_bytes;
    }
    if (fd >= 0)
        close(fd);
    return is_found;
}

bool trace_next(struct trace_reader *reader, struct record *record)
{
    struct trace *trace = reader->trace;
    for (;;) {
        enum record_result result = record_next(&reader->cursor, record);
        if (result == RECORD_OK)
            return true;
        if (result == RECORD_BROKEN)
            note_damage(trace, damaged);
        if (reader->is_in_journal)
            return false;
        if (!load_chunk(reader)) {
            reader->is_in_journal = true;
            start_run(reader, trace->header.journal_start, trace->journal, trace->journal_bytes);
        }
    }
}
