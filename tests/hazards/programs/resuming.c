/* Allocates, lets the test interfere, and then writes 400 bytes that do not compress for each
 * round, and fails. */
#include "../../bounds/programs/noise.h"
#include "../../preload/programs/scenario.h"
#include "hazard.h"
#include <vlmtrace.h>

static void with_pause(void)
{
    CUdeviceptr block;
    char name[400] = "";
    begin();
    allocate(64 * MIB);
    pause_for_test();
    for (uint64_t round = 0, seed = 1; round < (uint64_t)number_argument(0); round++) {
        for (size_t i = 0; i + 1 < sizeof name; i++)
            name[i] = (char)(1 + noise_below(&seed, 255));
        vlmtrace_mark(name);
        MUST(cuMemFree(allocate(512)));
    }
    EXPECT(cuMemAlloc(&block, TOO_MUCH), CUDA_ERROR_OUT_OF_MEMORY);
}

MAIN_OF_SCENARIOS(SCENARIO(with_pause))
