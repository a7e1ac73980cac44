/* Opens, writes and maps a trace's file. */
#include "interpose/journal/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/settings/settings.h"
#include "interpose/base/os.h"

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
static int open_above_stderr(const char *path, int flags)
{
    int fd = open(path, flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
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
    int fd = open_above_stderr(path, O_CREAT | O_EXCL);
    struct stat status;
    if (fd < 0 || fstat(fd, &status))
        return errno;
    take_lock(fd);
    setting_apply_mode(fd);
    *file = (struct trace_file){path, fd, status.st_dev, status.st_ino};
    return 0;
}

int trace_file_descriptor(struct trace_file *file)
{
    int fd = file->fd;
    if (is_behind(file, fd))
        return fd;
    fd = open_above_stderr(file->path, 0);
    if (fd >= 0 && !is_behind(file, fd)) {
        close(fd);
        fd = -1;
    }
    if (fd >= 0)
        take_lock(fd);
    file->fd = fd;
    return fd;
}

bool trace_file_is_in_place(const struct trace_file *file)
{
    struct stat status;
    return !lstat(file->path, &status) && is_same(file, &status);
}

void trace_file_follow(struct trace_file *file)
{
    char link[32];
    if (trace_file_is_in_place(file))
        return;
    snprintf(link, sizeof link, "/proc/self/fd/%d", trace_file_descriptor(file));
    const char *path = realpath(link, NULL); /* never freed: another thread may be using it */
    if (path)
        file->path = path;
}

static bool is_past_limit(uint64_t size)
{
    struct rlimit limit;
    return !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < size;
}

int trace_file_write(struct trace_file *file, const void *data, size_t size, uint64_t offset)
{
    if (is_past_limit(offset + size))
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

bool trace_file_is_safe_to_map(struct trace_file *file)
{
    struct statfs system;
    return !fstatfs(trace_file_descriptor(file), &system) &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == TMPFS_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC);
}

void *trace_file_map(struct trace_file *file, uint64_t offset, size_t size, void *where)
{
    if (is_past_limit(offset + size)) {
        errno = EFBIG;
        return NULL;
    }
    int fd = trace_file_descriptor(file), failed;
    while ((failed = fallocate(fd, 0, (off_t)offset, (off_t)size)) && errno == EINTR)
        continue;
    void *memory = failed ? MAP_FAILED
                          : mmap(where, size, PROT_READ | PROT_WRITE,
                                 MAP_SHARED | (where ? MAP_FIXED : 0), fd, (off_t)offset);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_DONTFORK); /* a child's copy would keep the file locked */
    return memory;
}

void trace_file_close(struct trace_file *file)
{
    if (file->path && is_behind(file, file->fd))
        close(file->fd);
    file->path = NULL;
}
