/* Allocates, and then becomes a program that allocates, under the same pid. */
#include "hazard.h"

int main(int argc, char **argv)
{
    begin();
    allocate((size_t)argc * MIB);
    if (argc == 1)
        execl(argv[0], argv[0], "again", NULL);
    return argc == 1;
}
