/* Asks the file system and the process's limits. */
#include "interpose/journal/disk.h"

#include <sys/resource.h>
#include <sys/statvfs.h>

/* What is left alone: this much, or this share of a small disk. */
enum {
    LAST_BYTES = 64 << 20,
    LAST_SHARE = 8,
};

static uint64_t room_on(const struct statvfs *disk)
{
    uint64_t total_bytes = disk->f_blocks * disk->f_frsize;
    uint64_t free_bytes = disk->f_bavail * disk->f_frsize;
    uint64_t last_bytes =
        total_bytes / LAST_SHARE < LAST_BYTES ? total_bytes / LAST_SHARE : LAST_BYTES;
    return !total_bytes ? UINT64_MAX : free_bytes > last_bytes ? free_bytes - last_bytes : 0;
}

uint64_t disk_room_of_file(int fd)
{
    struct statvfs disk;
    return fstatvfs(fd, &disk) ? UINT64_MAX : room_on(&disk);
}

uint64_t disk_room_of_folder(const char *path)
{
    struct statvfs disk;
    return statvfs(path, &disk) ? UINT64_MAX : room_on(&disk);
}

uint64_t disk_file_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) ? UINT64_MAX : limit.rlim_cur;
}
