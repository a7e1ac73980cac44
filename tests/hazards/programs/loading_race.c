/* Loads and unloads two libraries in turn, mostly at one address, while threads allocate. */
#include "hazard.h"
#include <dlfcn.h>

int main(int argc, char **argv)
{
    pthread_t allocators[2];
    REQUIRE(argc == 3);
    begin();
    start_threads(allocators, COUNT(allocators), keep_allocating);
    for (int round = 0; round < 200; round++) {
        void *library = dlopen(argv[1 + round % 2], RTLD_NOW);
        REQUIRE(library);
        ((void (*)(void))dlsym(library, round % 2 ? "second" : "first"))();
        MUST(dlclose(library));
    }
    is_over = true;
    join_threads(allocators, COUNT(allocators));
    return 0;
}
