/* Never uses CUDA, and counts its threads and descriptors. */
#include "../../preload/programs/check.h"
#include <dirent.h>

static int count_entries(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    REQUIRE(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

int main(void)
{
    fact(count_entries("/proc/self/task"), "threads");
    fact(count_entries("/proc/self/fd"), "descriptors");
    return 0;
}
