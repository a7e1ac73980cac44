/* Threads fork while others allocate. Each child needs the loader's lock, and exits. */
#include "hazard.h"
#include <link.h>

static int stop_at_once(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)object, (void)size, (void)unused;
    return 1;
}

static void *keep_forking(void *unused)
{
    for (int round = 0; round < 40; round++) {
        pid_t child = fork();
        if (!child) {
            alarm(30);
            _exit(!dl_iterate_phdr(stop_at_once, NULL));
        }
        MUST(status_of(child));
    }
    return unused;
}

int main(void)
{
    pthread_t allocators[3], forkers[3];
    begin();
    start_threads(allocators, COUNT(allocators), keep_allocating);
    start_threads(forkers, COUNT(forkers), keep_forking);
    join_threads(forkers, COUNT(forkers));
    is_over = true;
    join_threads(allocators, COUNT(allocators));
    return 0;
}
