/* Preloaded, it refuses to map a trace, as some network and FUSE file systems do. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    char link[32], target[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (fd < 0 || readlink(link, target, sizeof target - 1) < 0 || !strstr(target, ".vlmt"))
        return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
    errno = ENODEV;
    return MAP_FAILED;
}
