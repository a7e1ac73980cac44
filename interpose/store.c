/* Writes the trace file so that it is readable whenever the process dies. */
#include "interpose/store.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* A multiple of every page size. */
enum {
    FIRST_RING_OFFSET = 64 << 10
};

static struct {
    const char *path;
    _Atomic int fd;
    dev_t device;
    ino_t inode;
    bool is_mapped;
    struct vlmt_header *header; /* NULL until the file exists */
    uint8_t *ring;
} store;

static bool is_our_file(int fd)
{
    struct stat status;
    return !fstat(fd, &status) && status.st_dev == store.device && status.st_ino == store.inode;
}

/* A program that has closed stdin, stdout or stderr must not find the trace in its place. */
static int open_above_stderr(int flags)
{
    int fd = open(store.path, flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

/* The program may have closed our descriptor, and its number may be one of its own files now. */
static int descriptor(void)
{
    if (is_our_file(store.fd))
        return store.fd;
    int fd = open_above_stderr(0);
    if (fd >= 0 && !is_our_file(fd)) {
        close(fd);
        fd = -1;
    }
    if (fd >= 0)
        flock(fd, LOCK_EX | LOCK_NB);
    store.fd = fd;
    return fd;
}

static int write_at(const void *data, size_t size, uint64_t offset)
{
    int fd = descriptor();
    for (const char *next = data; size;) {
        ssize_t written = pwrite(fd, next, size, (off_t)offset);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return written ? errno : ENOSPC;
        next += written;
        offset += (uint64_t)written;
        size -= (size_t)written;
    }
    return 0;
}

static int publish(const void *field, size_t size)
{
    uint64_t offset = (uint64_t)((const char *)field - (const char *)store.header);
    return store.is_mapped ? 0 : write_at(field, size, offset);
}

/* Each field changes in one store, after the bytes that it vouches for. */
static int set(uint64_t *field, uint64_t value)
{
    __atomic_store_n(field, value, __ATOMIC_RELEASE);
    return publish(field, sizeof *field);
}

/* On these, a write to space that has been reserved cannot fail, so it cannot raise SIGBUS. */
static bool is_safe_to_map(int fd)
{
    struct statfs system;
    return !fstatfs(fd, &system) &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == TMPFS_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC);
}

static int check_size_limit(uint64_t size)
{
    struct rlimit limit; /* a write past it would raise SIGXFSZ */
    return !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < size ? EFBIG : 0;
}

/* Returns NULL with errno set. */
static void *reserve_and_map(uint64_t offset, size_t size)
{
    int fd = descriptor(), failed;
    while ((failed = fallocate(fd, 0, (off_t)offset, (off_t)size)) && errno == EINTR)
        continue;
    void *memory = failed ? MAP_FAILED
                          : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_DONTFORK); /* a child's copy would keep the file locked */
    return memory;
}

static bool map_file(void)
{
    store.header = reserve_and_map(0, sizeof *store.header);
    store.ring = store.header ? reserve_and_map(FIRST_RING_OFFSET, STORE_RING_BYTES) : NULL;
    if (store.header && !store.ring)
        munmap(store.header, sizeof *store.header);
    return store.ring;
}

static int fill_file(struct vlmt_header header, bool may_map)
{
    header.chunks_end = sizeof header;
    header.journal_offset = FIRST_RING_OFFSET;
    header.journal_size = STORE_RING_BYTES;
    int error = write_at(&header, sizeof header, 0);
    if (error)
        return error;
    store.is_mapped = may_map && is_safe_to_map(store.fd) && map_file();
    if (store.is_mapped)
        return 0;

    store.header = malloc(sizeof header + STORE_RING_BYTES);
    if (!store.header)
        return ENOMEM;
    *store.header = header;
    store.ring = (uint8_t *)(store.header + 1);
    return 0;
}

int store_create(const char *path, const struct vlmt_header *header, bool may_map)
{
    int error = check_size_limit(FIRST_RING_OFFSET + STORE_RING_BYTES);
    if (error)
        return error;
    store.path = path;
    store.fd = open_above_stderr(O_CREAT | O_EXCL);
    struct stat status;
    if (store.fd < 0 || fstat(store.fd, &status))
        return errno;
    store.device = status.st_dev;
    store.inode = status.st_ino;
    flock(store.fd, LOCK_EX | LOCK_NB);

    error = fill_file(*header, may_map);
    if (error) {
        unlink(path);
        close(store.fd);
    }
    return error;
}

static int put(uint64_t position, const uint8_t *data, size_t size)
{
    int error = 0;
    while (size && !error) {
        size_t at = position % STORE_RING_BYTES;
        size_t part = size < STORE_RING_BYTES - at ? size : STORE_RING_BYTES - at;
        memcpy(store.ring + at, data, part);
        if (!store.is_mapped)
            error = write_at(data, part, store.header->journal_offset + at);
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

void store_read(uint64_t position, void *out, size_t size)
{
    size_t at = position % STORE_RING_BYTES;
    size_t part = size < STORE_RING_BYTES - at ? size : STORE_RING_BYTES - at;
    memcpy(out, store.ring + at, part);
    memcpy((char *)out + part, store.ring, size - part);
}

bool store_has_room(size_t chunk_size)
{
    return store.header->chunks_end + chunk_size <= store.header->journal_offset;
}

int store_make_room(size_t chunk_size)
{
    uint64_t offset = store.header->journal_offset;
    do
        offset += STORE_RING_BYTES;
    while (offset < store.header->chunks_end + chunk_size);
    int error = check_size_limit(offset + STORE_RING_BYTES);
    if (error)
        return error;
    if (!store.is_mapped) {
        error = write_at(store.ring, STORE_RING_BYTES, offset);
        return error ? error : set(&store.header->journal_offset, offset);
    }

    uint8_t *ring = reserve_and_map(offset, STORE_RING_BYTES);
    if (!ring)
        return errno;
    memcpy(ring, store.ring, STORE_RING_BYTES);
    munmap(store.ring, STORE_RING_BYTES);
    store.ring = ring;
    return set(&store.header->journal_offset, offset);
}

int store_add_chunk(const void *chunk, size_t size, uint64_t end_position)
{
    int error = write_at(chunk, size, store.header->chunks_end);
    if (!error)
        error = set(&store.header->chunks_end, store.header->chunks_end + size);
    if (!error)
        error = set(&store.header->journal_seal, 0);
    return error ? error : set(&store.header->journal_start, end_position);
}

void store_seal(uint32_t size, uint32_t checksum)
{
    set(&store.header->journal_seal, (uint64_t)size << 32 | checksum);
}

void store_remove_ring(void)
{
    if (!set(&store.header->journal_offset, 0))
        (void)!ftruncate(descriptor(), (off_t)store.header->chunks_end);
}

void store_mark_alive(uint64_t time_us)
{
    set(&store.header->alive_us, time_us);
}

static void add_ending(uint32_t bit)
{
    __atomic_or_fetch(&store.header->ending, bit, __ATOMIC_RELEASE);
    publish(&store.header->exit_status, sizeof store.header->exit_status + sizeof bit);
}

void store_mark_exited(int status, uint64_t time_us)
{
    store_mark_alive(time_us);
    store.header->exit_status = status;
    add_ending(VLMT_EXITED);
}

void store_mark_stopped(void)
{
    add_ending(VLMT_STOPPED);
}

void store_forget(void)
{
    if (store.path && is_our_file(store.fd))
        close(store.fd);
    memset(&store, 0, sizeof store);
}
