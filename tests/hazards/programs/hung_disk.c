/* Preloaded, it makes the tracer's rename hang, as on a disk that has stopped answering. */
#include <stdio.h>
#include <unistd.h>

int rename(const char *from, const char *to)
{
    (void)from, (void)to;
    for (;;)
        pause();
}
