/* Opens, writes and maps a trace's file. */
#include "interpose/journal/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/settings/settings.h"
#include "interpose/base/os.h"
#include "interpose/journal/disk.h"
#include "vlmtrace_format.h"

/* Programs get the lowest free descriptor, so one this high is not reused as soon as it is closed.
 * It is under 1024, the usual limit. */
enum {
    HIGH_DESCRIPTOR = 900
};

static bool is_same(const struct trace_file *file, const struct stat *status)
{
    return status->st_dev == file->device && status->st_ino == file->inode;
}

static bool is_behind(const struct trace_file *file, int fd)
{
    struct stat status;
    return !fstat(fd, &status) && is_same(file, &status);
}

/* A program that has closed stdin, stdout or stderr must not find the trace in its place. */
static int open_out_of_the_way(const char *path, int flags)
{
    int fd = open(path, flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return fd;
    int moved = -1;
    for (int least = HIGH_DESCRIPTOR; moved < 0 && least > STDERR_FILENO; least /= 2)
        moved = fcntl(fd, F_DUPFD_CLOEXEC, least);
    if (moved < 0 && fd > STDERR_FILENO)
        return fd;
    close(fd);
    if (moved < 0 && flags & O_CREAT)
        unlink(path);
    errno = EMFILE;
    return moved;
}

/* A reader that is asking whether the process lives holds the lock for a moment. */
static void take_lock(int fd)
{
    for (int tries = 0; flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK && tries < 20; tries++)
        os_pause_us(MILLISECOND_US);
}

int trace_file_create(struct trace_file *file, const char *path)
{
    int fd = open_out_of_the_way(path, O_CREAT | O_EXCL);
    struct stat status;
    if (fd < 0 || fstat(fd, &status))
        return errno;
    take_lock(fd);
    setting_apply_mode(fd);
    *file = (struct trace_file){path, fd, status.st_dev, status.st_ino};
    return 0;
}

void trace_file_take_over(struct trace_file *file, struct trace_file *other)
{
    file->path = NULL;
    file->fd = other->fd;
    file->device = other->device;
    file->inode = other->inode;
    file->path = other->path;
    other->path = NULL;
}

int trace_file_descriptor(struct trace_file *file)
{
    const char *path = file->path;
    int fd = file->fd;
    if (!path)
        return -1;
    if (is_behind(file, fd))
        return fd;
    fd = open_out_of_the_way(path, O_NONBLOCK | O_NOCTTY);
    if (fd >= 0 && !is_behind(file, fd)) {
        close(fd);
        fd = -1;
    }
    if (fd >= 0) {
        take_lock(fd);
        file->fd = fd;
    }
    return fd;
}

void trace_file_lock(struct trace_file *file)
{
    take_lock(trace_file_descriptor(file));
}

bool trace_file_is_in_place(const struct trace_file *file)
{
    struct stat status;
    return !lstat(file->path, &status) && is_same(file, &status);
}

static bool is_in_same_folder(const char *path, const char *other)
{
    char folder[PATH_MAX];
    struct stat status[2];
    for (int i = 0; i < 2; i++, path = other) {
        snprintf(folder, sizeof folder, "%.*s", (int)(text_base_name(path) - path), path);
        if (stat(folder, &status[i]))
            return false;
    }
    return status[0].st_dev == status[1].st_dev && status[0].st_ino == status[1].st_ino;
}

/* A path also leads nowhere for a program that has given up its rights, or changed its root. */
enum whereabouts trace_file_follow(struct trace_file *file)
{
    struct stat status;
    bool exists = !lstat(file->path, &status);
    if (exists ? is_same(file, &status) : errno != ENOENT && errno != ENOTDIR)
        return FILE_IS_THERE;
    int fd = trace_file_descriptor(file);
    if (fstat(fd, &status) || !status.st_nlink)
        return FILE_IS_DELETED;

    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0 || !strcmp(path, file->path))
        return FILE_IS_THERE;
    if (!text_matches("*" VLMT_SUFFIX, path) || !is_in_same_folder(path, file->path))
        return FILE_IS_MOVED;
    const char *kept = strdup(path); /* never freed: another thread may be using it */
    if (kept)
        file->path = kept;
    return FILE_IS_THERE;
}

int trace_file_write(struct trace_file *file, const void *data, size_t size, uint64_t offset)
{
    if (offset + size > disk_file_limit())
        return EFBIG;
    int fd = trace_file_descriptor(file);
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

bool trace_file_read(struct trace_file *file, void *out, size_t size, uint64_t offset)
{
    return pread(trace_file_descriptor(file), out, size, (off_t)offset) == (ssize_t)size;
}

/* Others copy on write, or are remote, so a write can fail though its space is reserved. */
static bool writes_in_place(int fd)
{
    struct statfs system;
    return !fstatfs(fd, &system) &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == TMPFS_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC);
}

int trace_file_grow(struct trace_file *file, uint64_t start, uint64_t end, bool *is_reserved)
{
    int fd = trace_file_descriptor(file), failed;
    struct stat status;
    if (fstat(fd, &status))
        return errno;
    uint64_t more_bytes = end > (uint64_t)status.st_size ? end - (uint64_t)status.st_size : 0;
    if (end > disk_file_limit() || more_bytes > disk_room_of_file(fd))
        return end > disk_file_limit() ? EFBIG : ENOSPC;
    while ((failed = fallocate(fd, 0, (off_t)start, (off_t)(end - start))) && errno == EINTR)
        continue;
    *is_reserved = !failed && writes_in_place(fd);
    if (failed && (errno == ENOSPC || errno == EDQUOT))
        return errno;
    return failed && more_bytes && ftruncate(fd, (off_t)end) ? errno : 0;
}

void trace_file_cut(struct trace_file *file, uint64_t end)
{
    int fd = trace_file_descriptor(file);
    struct stat status;
    if (!fstat(fd, &status) && (uint64_t)status.st_size > end)
        (void)!ftruncate(fd, (off_t)end);
}

int trace_file_map(struct trace_file *file, uint64_t offset, size_t size, void *where)
{
    /* A failure in place would leave a hole, which the program might come to use. */
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, trace_file_descriptor(file),
                        (off_t)offset);
    if (memory == MAP_FAILED)
        return errno;
    munmap(memory, size);
    if (mmap(where, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
             trace_file_descriptor(file), (off_t)offset) == MAP_FAILED)
        return errno;
    madvise(where, size, MADV_DONTFORK); /* a child's copy would keep the file locked */
    return 0;
}

void trace_file_close(struct trace_file *file)
{
    if (atomic_exchange(&file->path, NULL) && is_behind(file, file->fd))
        close(file->fd);
}
