/* Allocates, writes 400 bytes that do not compress for each of so many rounds, and fails. */
#include "hazard.h"

int main(int argc, char **argv)
{
    CUdeviceptr block;
    REQUIRE(argc == 2);
    begin();
    allocate(64 * MIB);
    for (long rounds = strtol(argv[1], NULL, 10); rounds--;)
        make_noise();
    EXPECT(cuMemAlloc(&block, TOO_MUCH), CUDA_ERROR_OUT_OF_MEMORY);
    return 0;
}
