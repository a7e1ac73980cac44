/* Writes the trace file so that it is readable whenever the process dies. */
#include "interpose/journal/ring_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "interpose/base/at_fork.h"
#include "interpose/base/fault_guard.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; an older one refuses it */
#endif

#define AT(field) offsetof(struct vlmt_header, field)

enum {
    FIRST_RING_OFFSET = 64 << 10, /* a multiple of every page size */
};

/* All that is mapped lies in one area, for the guard's sake: the header, and two places that the
 * ring takes by turns. Whatever part of it is not the file's is plain memory. */
static struct {
    uint8_t *ring; /* NULL unless it is attached and mapped */
    uint8_t *area;
} mapped HOT;

static struct {
    struct ring_file_config config;
    struct trace_file handle;
    struct vlmt_header header; /* with no checks */
    uint64_t tail;             /* the last bytes of the last chunk */
    bool is_attached;
    _Atomic bool is_header_mapped;
    _Atomic int error;
    const char *why_unmapped;
    struct {
        struct trace_file *handle;
        uint64_t chunks_end, offset;
        uint8_t *ring;
    } next;

    /* Any thread may set these while the header is written anew. */
    _Atomic uint64_t alive_us;
    _Atomic int32_t exit_status;
    _Atomic uint32_t ending;
} file;

static size_t area_bytes(void)
{
    return FIRST_RING_OFFSET + 2 * file.config.ring_bytes;
}

static void *map_plain_memory(void *where, size_t size)
{
    void *memory =
        mmap(where, size, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (where ? MAP_FIXED : 0), -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void ring_file_set_up(const struct ring_file_config *config)
{
    file.config = *config;
    file.header = config->header;
    file.header.journal_size = config->ring_bytes;
}

/* Each word changes in one store, after the bytes that it vouches for. */
static int publish(size_t offset, uint64_t word)
{
    enum cover cover =
        file.is_header_mapped && !fault_guard_has_caught(false) ? fault_guard_enter() : COVER_NONE;
    if (cover == COVER_NONE)
        return trace_file_write(&file.handle, &word, sizeof word, offset);
    __atomic_store_n((uint64_t *)(mapped.area + offset), word, __ATOMIC_RELEASE);
    fault_guard_leave(cover);
    return 0;
}

/* Another thread may change a bit meanwhile, and its write may land first. */
static void publish_ending(void)
{
    for (uint32_t written = UINT32_MAX, ending; (ending = file.ending) != written; written = ending)
        publish(AT(exit_status),
                header_checked_word((uint64_t)ending << 32 | (uint32_t)file.exit_status));
}

/* It lies within one page, so a kill cannot split the write. */
static int write_header(struct trace_file *handle, struct vlmt_header header)
{
    header.alive_us = file.alive_us;
    header.ending = file.ending;
    header.exit_status = file.exit_status;
    header = header_encode(header);
    return trace_file_write(handle, &header, sizeof header, 0);
}

/* `mapping` is the file's ring, or NULL. */
static int put_records(const struct ring *ring, uint64_t position, uint8_t *mapping,
                       struct trace_file *handle, uint64_t offset)
{
    enum cover cover = mapping ? fault_guard_enter() : COVER_NONE;
    int error = 0;
    while (position < ring->end.position && !error) {
        size_t at = position & (file.config.ring_bytes - 1), part = ring->end.position - position;
        part = part < file.config.ring_bytes - at ? part : file.config.ring_bytes - at;
        if (cover == COVER_NONE)
            error = trace_file_write(handle, ring->bytes + at, part, offset + at);
        else
            memcpy(mapping + at, ring->bytes + at, part);
        position += part;
    }
    fault_guard_leave(cover);
    return error;
}

void ring_file_append(const struct ring *ring, uint64_t position)
{
    if (!file.is_attached)
        return;
    int error = put_records(ring, position, mapped.ring, &file.handle, file.header.journal_offset);
    if (error || (error = publish(AT(journal_end), stream_point_word(ring->end)))) {
        file.error = error;
        ring_file_detach(ring);
        sem_post(file.config.wake);
    }
}

int ring_file_mend(const struct ring *ring)
{
    ring_file_append(ring, ring->start.position);
    return 0;
}

uint8_t *ring_file_mapping(void)
{
    return mapped.ring;
}

void ring_file_commit(struct stream_point end)
{
    __atomic_store_n((uint64_t *)(mapped.area + AT(journal_end)), stream_point_word(end),
                     __ATOMIC_RELEASE);
}

static void warm(uint8_t *start, size_t size)
{
    if (size)
        madvise(start, size, MADV_POPULATE_WRITE);
}

static uint8_t *ring_at_turn(bool is_second)
{
    return mapped.area + FIRST_RING_OFFSET + (is_second ? file.config.ring_bytes : 0);
}

/* Only this thread changes where the ring is. */
static bool is_second_turn;

void ring_file_warm(uint64_t position, size_t size)
{
    size_t ring_bytes = file.config.ring_bytes, page = (size_t)getpagesize();
    size_t at = position & (ring_bytes - 1) & -page;
    size = !file.is_header_mapped ? 0 : size + page < ring_bytes ? size + page : ring_bytes;
    size_t part = size < ring_bytes - at ? size : ring_bytes - at;
    if (size) {
        warm(ring_at_turn(is_second_turn) + at, part);
        warm(ring_at_turn(is_second_turn), size - part);
    }
}

static uint8_t *map_next_ring(void)
{
    if (!mapped.area && (mapped.area = map_plain_memory(NULL, area_bytes())))
        fault_guard_set_up(mapped.area, area_bytes(), file.config.wake);
    uint8_t *ring = mapped.area ? ring_at_turn(!is_second_turn) : NULL;
    int error =
        ring ? trace_file_map(file.next.handle, file.next.offset, file.config.ring_bytes, ring)
             : ENOMEM;
    file.why_unmapped = error ? strerror(error) : NULL;
    if (error)
        return NULL;
    warm(ring, file.config.ring_bytes);
    return ring;
}

static int prepare(struct trace_file *handle, uint64_t chunks_end, uint64_t coming_bytes)
{
    uint64_t ring_bytes = file.config.ring_bytes, offset = FIRST_RING_OFFSET;
    while (offset < chunks_end + coming_bytes)
        offset += ring_bytes;
    bool is_reserved;
    int error = offset + ring_bytes > file.config.cap_bytes
                    ? RING_FILE_IS_FULL
                    : trace_file_grow(handle, chunks_end, offset + ring_bytes, &is_reserved);
    if (error)
        return error;
    file.next.handle = handle;
    file.next.chunks_end = chunks_end;
    file.next.offset = offset;
    file.next.ring = file.config.may_map && is_reserved ? map_next_ring() : NULL;
    if (file.config.may_map && !is_reserved)
        file.why_unmapped = "a mapped write can fault on this file system";
    return 0;
}

int ring_file_prepare(size_t chunk_bytes)
{
    return prepare(&file.handle, file.header.chunks_end, chunk_bytes);
}

int ring_file_prepare_in_copy(struct trace_file *copy, uint64_t chunks_end)
{
    return prepare(copy, chunks_end, 0);
}

static int switch_to_copy(struct trace_file *copy)
{
    if (!trace_file_is_in_place(&file.handle))
        return ENOENT;
    if (rename(copy->path, file.handle.path))
        return errno;
    struct trace_file old = file.handle;
    copy->path = old.path;
    file.is_header_mapped = false;
    trace_file_take_over(&file.handle, copy);
    *copy = old;
    return 0;
}

int ring_file_attach(const struct ring *ring)
{
    struct trace_file *handle = file.next.handle;
    struct vlmt_header header = file.header;
    header.journal_offset = file.next.offset;
    header.journal_start = stream_point_word(ring->start);
    header.journal_end = stream_point_word(ring->end);
    if (handle != &file.handle) {
        header.chunks_end = file.next.chunks_end;
        header.file_id = header_file_id(handle->fd);
        file.ending |= VLMT_THINNED;
    }
    int error = put_records(ring, ring->start.position, file.next.ring, handle, file.next.offset);
    if (error || (error = write_header(handle, header)) ||
        (handle != &file.handle && (error = switch_to_copy(handle))))
        return error;

    file.header = header;
    if (file.next.ring && !file.is_header_mapped)
        file.is_header_mapped = !trace_file_map(&file.handle, 0, sizeof header, mapped.area);
    mapped.ring = file.is_header_mapped ? file.next.ring : NULL;
    if (mapped.area) /* a mapping would keep an old file's space, and its lock */
        map_plain_memory(ring_at_turn(is_second_turn), file.config.ring_bytes);
    is_second_turn = !is_second_turn;
    file.is_attached = true;
    publish_ending();
    return 0;
}

int ring_file_detach(const struct ring *unused)
{
    (void)unused;
    file.is_attached = false;
    mapped.ring = NULL;
    return 0;
}

int ring_file_remove_ring(const struct ring *unused)
{
    ring_file_detach(unused);
    int error = publish(AT(journal_offset), header_checked_word(0));
    if (!error)
        trace_file_cut(&file.handle, file.header.chunks_end);
    return error;
}

static void unmap_all(void)
{
    file.is_header_mapped = false;
    if (mapped.area)
        map_plain_memory(mapped.area, area_bytes());
    fault_guard_has_caught(true);
    file.error = 0;
}

void ring_file_replace(struct trace_file *empty)
{
    unmap_all();
    trace_file_close(&file.handle);
    if (empty) {
        trace_file_take_over(&file.handle, empty);
        file.header.file_id = header_file_id(file.handle.fd);
        file.header.chunks_end = sizeof file.header;
        file.header.journal_offset = file.header.journal_start = file.header.journal_end = 0;
        write_header(&file.handle, file.header); /* if this fails, so does the next step */
    }
}

int ring_file_reopen(bool is_from_start, uint64_t coming_bytes)
{
    unmap_all();
    trace_file_lock(&file.handle);
    int error = prepare(&file.handle, is_from_start ? sizeof file.header : file.header.chunks_end,
                        coming_bytes);
    if (error)
        return error;
    file.header.chunks_end = file.next.chunks_end;
    file.header.journal_offset = file.header.journal_start = file.header.journal_end = 0;
    file.header.rewrites += is_from_start;
    error = write_header(&file.handle, file.header);
    trace_file_cut(&file.handle, file.next.offset + file.config.ring_bytes);
    publish_ending();
    return error;
}

bool ring_file_has_room(size_t chunk_bytes)
{
    return file.header.chunks_end + chunk_bytes <= file.header.journal_offset;
}

int ring_file_add_chunk(const void *chunk, size_t size)
{
    uint64_t end = file.header.chunks_end + size;
    int error = trace_file_write(&file.handle, chunk, size, file.header.chunks_end);
    if (error || (error = publish(AT(chunks_end), header_checked_word(end))))
        return error;
    file.header.chunks_end = end;
    memcpy(&file.tail, (const char *)chunk + size - sizeof file.tail, sizeof file.tail);
    return 0;
}

int ring_file_retire(struct stream_point start)
{
    int error = publish(AT(journal_start), stream_point_word(start));
    if (!error)
        file.header.journal_start = stream_point_word(start);
    return error;
}

uint64_t ring_file_chunks_end(void)
{
    return file.header.chunks_end;
}

struct trace_file *ring_file_handle(void)
{
    return &file.handle;
}

int ring_file_error(void)
{
    return fault_guard_has_caught(false) ? EIO : file.error;
}

/* Later writes may give a truncated file its size and its header again, so its first and last
 * chunks are looked at too. */
const char *ring_file_damage(void)
{
    struct vlmt_header found, expected = header_encode(file.header);
    uint64_t tail = file.tail, end = file.header.chunks_end;
    struct vlmt_chunk first;
    struct stat status;
    if (fstat(trace_file_descriptor(&file.handle), &status))
        return NULL;
    if ((file.header.journal_offset &&
         (uint64_t)status.st_size < file.header.journal_offset + file.config.ring_bytes) ||
        !trace_file_read(&file.handle, &found, sizeof found, 0) || !*found.magic ||
        (end > sizeof found &&
         (!trace_file_read(&file.handle, &first, sizeof first, sizeof found) || !first.magic ||
          !trace_file_read(&file.handle, &tail, sizeof tail, end - sizeof tail))))
        return "truncated";
    bool is_same = tail == file.tail && !memcmp(&found, &expected, AT(journal_end)) &&
                   found.file_id == expected.file_id && found.rewrites == expected.rewrites;
    return is_same ? NULL : "overwritten";
}

bool ring_file_lacks(const struct ring *ring, const uint8_t *mapping)
{
    uint8_t found[64 << 10];
    uint64_t end_word;
    if (!trace_file_read(&file.handle, &end_word, sizeof end_word, AT(journal_end)))
        return false;
    bool is_same = ((end_word - ring->end.position) & HEADER_VALUE_MASK) <= file.config.ring_bytes;
    enum cover cover = mapping ? fault_guard_enter() : COVER_NONE;
    for (uint64_t position = ring->start.position, part; is_same && position < ring->end.position;
         position += part) {
        size_t at = position & (file.config.ring_bytes - 1);
        part = sizeof found - at % sizeof found;
        part = part < ring->end.position - position ? part : ring->end.position - position;
        if (cover != COVER_NONE)
            is_same = !memcmp(mapping + at, ring->bytes + at, part);
        else if (trace_file_read(&file.handle, found, part, file.header.journal_offset + at))
            is_same = !memcmp(found, ring->bytes + at, part);
    }
    fault_guard_leave(cover);
    return !is_same;
}

const char *ring_file_why_unmapped(void)
{
    return file.why_unmapped;
}

void ring_file_mark_alive(uint64_t time_us)
{
    fault_guard_doubt_mask();
    file.alive_us = time_us;
    publish(AT(alive_us), header_checked_word(time_us));
    publish_ending();
}

void ring_file_mark_exited(int status, uint32_t ending_bits, uint64_t time_us)
{
    file.exit_status = status;
    file.ending |= VLMT_EXITED | ending_bits;
    ring_file_mark_alive(time_us);
}

void ring_file_mark(uint32_t ending_bit, bool is_set)
{
    if (is_set)
        file.ending |= ending_bit;
    else
        file.ending &= ~ending_bit;
    publish_ending();
}

/* The child has none of the file's mappings. */
static void forget_file(void)
{
    trace_file_close(&file.handle);
    memset(&file, 0, sizeof file);
}
AT_FORK_CALL(forget_file);
AT_FORK_RESET(mapped);
