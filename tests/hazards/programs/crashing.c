/* Dies of a bad pointer while other threads are inside hooks. */
#include "hazard.h"
#include <signal.h>
#include <sys/mman.h>

int main(void)
{
    pthread_t allocators[2];
    begin();
    allocate(64 * MIB);
    start_threads(allocators, COUNT(allocators), keep_allocating);
    signal(SIGSEGV, SIG_DFL);
    *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
    return 0;
}
