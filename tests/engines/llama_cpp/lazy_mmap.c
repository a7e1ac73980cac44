/* A preload that keeps llama.cpp from reading a whole model in advance. The model is a hole, which
 * the simulated GPU never looks at, and filling the page cache with it is most of a start. */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *mmap(void *address, size_t size, int access, int flags, int file, off_t offset)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)syscall(SYS_mmap, address, size, access, flags & ~MAP_POPULATE, file, offset);
}

int posix_madvise(void *address, size_t size, int advice)
{
    return advice == POSIX_MADV_WILLNEED ? 0 : madvise(address, size, advice);
}
