/* Reads the settings of an integrated GPU, and stands in for the host's /proc/meminfo. */
#include "integrated.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static uint64_t number(const char *name)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : 0;
}

bool integrated_is(int gpu)
{
    return gpu == 0 && number("SIM_INTEGRATED");
}

uint64_t integrated_programs_bytes(void)
{
    return number("SIM_HOST_MIB") << 20;
}

uint64_t integrated_file_cache_bytes(void)
{
    return number("SIM_FILE_CACHE_MIB") << 20;
}

/* In place and at a fixed length, since the file may be mounted and is read at any time. */
void integrated_publish(uint64_t total_bytes, uint64_t free_bytes, uint64_t available_bytes)
{
    const char *path = getenv("SIM_MEMINFO");
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd < 0)
        return;
    dprintf(fd, "MemTotal: %14llu kB\nMemFree: %15llu kB\nMemAvailable: %10llu kB\n",
            (unsigned long long)total_bytes >> 10, (unsigned long long)free_bytes >> 10,
            (unsigned long long)available_bytes >> 10);
    close(fd);
}
