/* Forks twice, leaves its session and folder and closes every descriptor, and only then uses CUDA.
 * Its own files take the numbers of stdin, stdout and stderr, and must stay as it wrote them. */
#include "hazard.h"
#include <fcntl.h>
#include <sys/stat.h>

static _Noreturn void serve(int report)
{
    for (int fd = 0; fd < 1024; fd++)
        if (fd != report)
            close(fd);
    int own = open("own-file", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(fcntl(own, F_DUPFD_CLOEXEC, 1) == 1 && fcntl(own, F_DUPFD_CLOEXEC, 2) == 2);
    MUST(chdir("/"));
    begin();
    struct stat status;
    MUST(fstat(own, &status));
    dprintf(report, "own_size %lld\n", (long long)status.st_size);
    exit(0);
}

int main(void)
{
    int report = dup(STDOUT_FILENO);
    if (!fork()) {
        setsid();
        if (!fork())
            serve(report);
    }
    return 0;
}
