/* Closes the trace's descriptor, again and again, while it is written. */
#include "hazard.h"
#include <string.h>

int main(void)
{
    begin();
    for (int round = 0; round < 100000; round++) {
        MUST(cuMemFree(allocate(1 + (size_t)round * 7919 % 65536)));
        for (int fd = 3; fd < 1024 && round % 30000 == 100; fd++) {
            char link[32], target[4096] = "";
            snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
            if (readlink(link, target, sizeof target - 1) > 0 && strstr(target, ".vlmt"))
                close(fd);
        }
    }
    return 0;
}
