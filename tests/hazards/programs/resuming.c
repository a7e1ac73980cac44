/* Allocates, lets the test interfere, and then allocates enough for many chunks, and fails. */
#include "../../preload/programs/scenario.h"
#include "hazard.h"

static void with_pause(void)
{
    CUdeviceptr block;
    begin();
    allocate(64 * MIB);
    pause_for_test();
    for (uint64_t round = 0, noise = 1; round < (uint64_t)number_argument(0); round++) {
        noise = noise * 6364136223846793005U + 1442695040888963407U;
        MUST(cuMemFree(allocate(1 + (noise >> 45))));
    }
    EXPECT(cuMemAlloc(&block, TOO_MUCH), CUDA_ERROR_OUT_OF_MEMORY);
}

MAIN_OF_SCENARIOS(SCENARIO(with_pause))
