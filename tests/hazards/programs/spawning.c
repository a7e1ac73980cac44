/* Starts programs by vfork, posix_spawn and system while a thread allocates. None may inherit a
 * descriptor of the trace. */
#include "hazard.h"
#include <spawn.h>

#define NO_TRACE_IS_OPEN "! ls -l /proc/$$/fd | grep -q vlmt$"

int main(void)
{
    char *words[] = {"/bin/sh", "-c", NO_TRACE_IS_OPEN, NULL};
    pthread_t allocator;
    begin();
    start_threads(&allocator, 1, keep_allocating);
    for (int round = 0; round < 5; round++) {
        pid_t child = vfork(); // NOLINT: that is the hazard
        if (!child) {
            execv(words[0], words);
            _exit(BROKEN_STATUS);
        }
        MUST(status_of(child));
        MUST(posix_spawn(&child, words[0], NULL, NULL, words, environ));
        MUST(status_of(child));
        MUST(system(NO_TRACE_IS_OPEN));
    }
    is_over = true;
    join_threads(&allocator, 1);
    return 0;
}
