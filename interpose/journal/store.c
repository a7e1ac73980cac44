/* Writes the trace file so that it is readable whenever the process dies. */
#include "interpose/journal/store.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "interpose/base/thread.h"
#include "interpose/journal/trace_file.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; an older one refuses it */
#endif

enum {
    FIRST_RING_OFFSET = 64 << 10, /* a multiple of every page size */
    MIN_RING_BYTES = 4 * VLMT_MAX_TEXT_BYTES,
};

static struct {
    struct trace_file file, copy;
    struct trace_file
        retired; /* closing it frees its space, which is too slow to do under a lock */
    char *copy_path;
    uint64_t cap_bytes, copy_end;
    bool is_mapped;
    const char *why_unmapped;
    struct vlmt_header *header; /* NULL until the file exists */
    uint8_t *ring;
    size_t ring_bytes; /* a power of two */

    /* Any thread may set these while the header moves to a copy. */
    _Atomic int32_t exit_status;
    _Atomic uint32_t ending;
} store HOT;

static int publish(const void *field, uint64_t value)
{
    uint64_t offset = (uint64_t)((const char *)field - (const char *)store.header);
    return store.is_mapped ? 0 : trace_file_write(&store.file, &value, sizeof value, offset);
}

/* Each field changes in one store, after the bytes that it vouches for. */
static int set(uint64_t *field, uint64_t value)
{
    __atomic_store_n(field, value, __ATOMIC_RELEASE);
    return publish(field, value);
}

/* Returns 0 if the file cannot be mapped but may still be written. */
static int map_file(void)
{
    if (!trace_file_is_safe_to_map(&store.file)) {
        store.why_unmapped = "a mapped write can fault on this file system";
        return 0;
    }
    store.header = trace_file_map(&store.file, 0, sizeof *store.header, NULL);
    store.ring = store.header
                     ? trace_file_map(&store.file, FIRST_RING_OFFSET, store.ring_bytes, NULL)
                     : NULL;
    store.is_mapped = store.ring;
    if (store.is_mapped)
        return 0;
    int error = errno;
    if (store.header)
        munmap(store.header, sizeof *store.header);
    store.why_unmapped = strerror(error);
    return error == ENOSPC || error == EDQUOT || error == EFBIG ? error : 0;
}

static int fill_file(struct vlmt_header header, bool may_map)
{
    header.chunks_end = sizeof header;
    header.journal_offset = FIRST_RING_OFFSET;
    header.journal_size = store.ring_bytes;
    int error = trace_file_write(&store.file, &header, sizeof header, 0);
    if (!error && may_map)
        error = map_file();
    if (error || store.is_mapped)
        return error;

    store.header = calloc(1, sizeof header + store.ring_bytes);
    if (!store.header)
        return ENOMEM;
    *store.header = header;
    store.ring = (uint8_t *)(store.header + 1);
    return trace_file_write(&store.file, store.ring, store.ring_bytes, FIRST_RING_OFFSET);
}

int store_create(const char *path, const struct vlmt_header *header, bool may_map,
                 uint64_t cap_bytes)
{
    store.cap_bytes = cap_bytes;
    store.ring_bytes = STORE_MAX_RING_BYTES;
    while (store.ring_bytes > MIN_RING_BYTES && store.ring_bytes > cap_bytes / 32)
        store.ring_bytes /= 2;
    int error = trace_file_create(&store.file, path);
    if (!error && (error = fill_file(*header, may_map))) {
        unlink(path);
        trace_file_close(&store.file);
    }
    return error;
}

const char *store_explain(int error)
{
    return error == STORE_IS_FULL ? "VLMTRACE_MAX_FILE is too small for all that is live"
                                  : strerror(error);
}

const char *store_why_unmapped(void)
{
    return store.why_unmapped;
}

size_t store_ring_bytes(void)
{
    return store.ring_bytes;
}

static int put(uint64_t position, const uint8_t *data, size_t size)
{
    int error = 0;
    while (size && !error) {
        size_t at = position & (store.ring_bytes - 1);
        size_t part = size < store.ring_bytes - at ? size : store.ring_bytes - at;
        memcpy(store.ring + at, data, part);
        if (!store.is_mapped)
            error = trace_file_write(&store.file, data, part, store.header->journal_offset + at);
        position += part;
        data += part;
        size -= part;
    }
    return error;
}

int store_append(const void *head, size_t head_size, const void *text, size_t text_size)
{
    uint64_t position = store.header->journal_end;
    int error = put(position, head, head_size);
    if (!error && text_size)
        error = put(position + head_size, text, text_size);
    return error ? error : set(&store.header->journal_end, position + head_size + text_size);
}

uint8_t *store_window(uint64_t position)
{
    size_t at = position & (store.ring_bytes - 1);
    return store.is_mapped && at + STORE_WINDOW_BYTES <= store.ring_bytes ? store.ring + at : NULL;
}

void store_commit(uint64_t end_position)
{
    __atomic_store_n(&store.header->journal_end, end_position, __ATOMIC_RELEASE);
}

void store_read(uint64_t position, void *out, size_t size)
{
    size_t at = position & (store.ring_bytes - 1);
    size_t part = size < store.ring_bytes - at ? size : store.ring_bytes - at;
    memcpy(out, store.ring + at, part);
    memcpy((char *)out + part, store.ring, size - part);
}

static void warm(uint8_t *start, size_t size)
{
    if (store.is_mapped && size)
        madvise(start, size, MADV_POPULATE_WRITE);
}

void store_warm(uint64_t position, size_t size)
{
    size_t page = (size_t)getpagesize(), at = position & (store.ring_bytes - 1) & -page;
    size = size + page < store.ring_bytes ? size + page : store.ring_bytes;
    size_t part = size < store.ring_bytes - at ? size : store.ring_bytes - at;
    warm(store.ring + at, part);
    warm(store.ring, size - part);
}

bool store_has_room(size_t chunk_size)
{
    return store.header->chunks_end + chunk_size <= store.header->journal_offset;
}

uint64_t store_chunks_end(void)
{
    return store.header->chunks_end;
}

static uint64_t ring_offset_beyond(uint64_t offset, uint64_t chunks_end)
{
    while (offset < chunks_end)
        offset += store.ring_bytes;
    return offset;
}

/* Gives in *ring what to use once the ring is at `offset` in `file`. */
static int map_ring(struct trace_file *file, uint64_t offset, uint8_t **ring)
{
    if (offset + store.ring_bytes > store.cap_bytes)
        return STORE_IS_FULL;
    *ring = store.is_mapped ? trace_file_map(file, offset, store.ring_bytes, NULL) : store.ring;
    if (!*ring)
        return errno;
    warm(*ring, store.ring_bytes);
    return 0;
}

static int fill_ring(struct trace_file *file, uint64_t offset, uint8_t *ring)
{
    if (!store.is_mapped)
        return trace_file_write(file, store.ring, store.ring_bytes, offset);
    memcpy(ring, store.ring, store.ring_bytes);
    return 0;
}

static void use_ring(uint8_t *ring)
{
    if (store.is_mapped)
        munmap(store.ring, store.ring_bytes);
    store.ring = ring;
}

int store_find_room(size_t chunk_size, struct store_place *place)
{
    place->offset =
        ring_offset_beyond(store.header->journal_offset, store.header->chunks_end + chunk_size);
    return map_ring(&store.file, place->offset, &place->ring);
}

int store_move_ring(struct store_place place)
{
    int error = fill_ring(&store.file, place.offset, place.ring);
    if (error)
        return error;
    use_ring(place.ring);
    return set(&store.header->journal_offset, place.offset);
}

int store_add_chunk(const void *chunk, size_t size)
{
    int error = trace_file_write(&store.file, chunk, size, store.header->chunks_end);
    return error ? error : set(&store.header->chunks_end, store.header->chunks_end + size);
}

int store_retire(uint64_t position)
{
    int error = set(&store.header->journal_seal, 0);
    return error ? error : set(&store.header->journal_start, position);
}

void store_seal(uint32_t size, uint32_t checksum)
{
    set(&store.header->journal_seal, (uint64_t)size << 32 | checksum);
}

void store_remove_ring(void)
{
    if (!set(&store.header->journal_offset, 0))
        (void)!ftruncate(trace_file_descriptor(&store.file), (off_t)store.header->chunks_end);
}

void store_mark_alive(uint64_t time_us)
{
    set(&store.header->alive_us, time_us);
}

/* Later writes soon give a truncated file its size again. */
static bool has_magic(void)
{
    char first = 0;
    return store.is_mapped || pread(trace_file_descriptor(&store.file), &first, 1, 0) < 0 ||
           first == *VLMT_MAGIC;
}

const char *store_check(void)
{
    trace_file_follow(&store.file);
    struct stat status;
    if (fstat(trace_file_descriptor(&store.file), &status))
        return trace_file_is_in_place(&store.file) ? NULL : "it was deleted or moved";
    return !status.st_nlink ? "it was deleted" : !has_magic() ? "it was truncated" : NULL;
}

/* Another thread may change a bit meanwhile, and its write may land first. */
static void publish_ending(void)
{
    for (uint32_t written = UINT32_MAX, ending; (ending = store.ending) != written;
         written = ending) {
        int32_t status = store.exit_status;
        __atomic_store_n(&store.header->exit_status, status, __ATOMIC_RELAXED);
        __atomic_store_n(&store.header->ending, ending, __ATOMIC_RELEASE);
        publish(&store.header->exit_status, (uint64_t)ending << 32 | (uint32_t)status);
    }
}

void store_mark(uint32_t ending_bit)
{
    store.ending |= ending_bit;
    publish_ending();
}

void store_unmark(uint32_t ending_bit)
{
    store.ending &= ~ending_bit;
    publish_ending();
}

void store_mark_exited(int status, uint64_t time_us)
{
    store_mark_alive(time_us);
    store.exit_status = status;
    store_mark(VLMT_EXITED);
}

static int begin_copy(void)
{
    free(store.copy_path);
    if (asprintf(&store.copy_path, "%s" STORE_COPY_SUFFIX, store.file.path) < 0) {
        store.copy_path = NULL;
        return ENOMEM;
    }
    store.copy_end = sizeof *store.header;
    return trace_file_create(&store.copy, store.copy_path);
}

int store_copy(uint64_t offset, size_t size)
{
    int error = store.copy.path ? 0 : begin_copy();
    char buffer[64 << 10];
    while (size && !error) {
        size_t part = size < sizeof buffer ? size : sizeof buffer;
        if (pread(trace_file_descriptor(&store.file), buffer, part, (off_t)offset) != (ssize_t)part)
            return EIO;
        error = trace_file_write(&store.copy, buffer, part, store.copy_end);
        store.copy_end += part;
        offset += part;
        size -= part;
    }
    return error;
}

int store_switch_to_copy(void)
{
    struct vlmt_header header = {.alive_us =
                                     __atomic_load_n(&store.header->alive_us, __ATOMIC_RELAXED),
                                 .exit_status = store.exit_status,
                                 .ending = store.ending,
                                 .journal_seal = store.header->journal_seal};
    memcpy(&header, store.header, offsetof(struct vlmt_header, alive_us));
    header.chunks_end = store.copy_end;
    header.journal_offset = ring_offset_beyond(FIRST_RING_OFFSET, store.copy_end);
    header.ending |= VLMT_THINNED;
    uint8_t *ring;
    int error = map_ring(&store.copy, header.journal_offset, &ring);
    if (!error)
        error = fill_ring(&store.copy, header.journal_offset, ring);
    if (!error)
        error = trace_file_write(&store.copy, &header, sizeof header, 0);
    if (!error && !trace_file_is_in_place(&store.file))
        error = ENOENT;
    if (!error && rename(store.copy.path, store.file.path))
        error = errno;
    if (error)
        return error;

    store.retired = store.file;
    store.copy.path = NULL;
    store.file.fd = store.copy.fd;
    store.file.inode = store.copy.inode;
    use_ring(ring);
    if (store.is_mapped && !trace_file_map(&store.file, 0, sizeof header, store.header))
        return errno;
    store.header->chunks_end = header.chunks_end;
    store.header->journal_offset = header.journal_offset;
    store_mark(VLMT_THINNED);
    return 0;
}

void store_drop_copy(void)
{
    if (store.copy.path && trace_file_is_in_place(&store.copy))
        unlink(store.copy.path);
    trace_file_close(&store.copy);
    trace_file_close(&store.retired);
}

void store_forget(void)
{
    trace_file_close(&store.file);
    trace_file_close(&store.copy);
    trace_file_close(&store.retired);
    memset(&store, 0, sizeof store);
}
