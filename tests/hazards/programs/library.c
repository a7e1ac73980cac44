/* A library that allocates when it is loaded, called and unloaded, under the loader's lock. */
#include "../../preload/programs/driver.h"

#ifndef NAME
#define NAME first
#define SIZE 1024
#endif

void NAME(void);
void NAME(void)
{
    allocate(SIZE);
}

__attribute__((constructor, destructor)) static void come_and_go(void)
{
    MUST(cuMemFree(allocate(512)));
}
