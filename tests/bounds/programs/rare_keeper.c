/* A busy server that now and then replaces something that it keeps, so that each time falls in a
 * stretch of its own.
 *
 * usage: rare_keeper cache|history
 * The cache is bounded. The history is one tensor, and each is larger than the last. */
#include "../../preload/programs/c10.h"
#include "../../preload/programs/driver.h"
#include <stdbool.h>
#include <string.h>
#include <vlmtrace.h>

enum {
    ENTRIES = 12,
    CHANGES = 16,
    PASSES_A_CHANGE = 30000,
    SLOTS = 12,
};

static void report(CUdeviceptr address, long long bytes)
{
    c10_report_usage((void *)address, bytes, 0, 0, (struct c10_device){C10_CUDA, 0});
}

void run_layers(CUdeviceptr scratch, long long bytes);
void run_layers(CUdeviceptr scratch, long long bytes)
{
    for (size_t i = 0; i < SLOTS; i++)
        report(scratch + i * MIB, bytes);
    for (size_t i = 0; i < SLOTS; i++)
        report(scratch + i * MIB, -bytes);
}

void keep(int slot, size_t bytes);
void keep(int slot, size_t bytes)
{
    static CUdeviceptr kept[ENTRIES];
    CUdeviceptr old = kept[slot];
    vlmtrace_set_phase("activations");
    report(kept[slot] = allocate(bytes), (long long)bytes);
    if (old) {
        report(old, -1);
        MUST(cuMemFree(old));
    }
    vlmtrace_set_phase("llm_activations");
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    bool is_cache = !strcmp(argv[1], "cache");
    enter_device(0);
    vlmtrace_set_phase("llm_activations");
    CUdeviceptr scratch = allocate(SLOTS * MIB);
    run_layers(scratch, MIB);
    /* A passing peak at the start, so that no later stretch sets a record. */
    CUdeviceptr spike = allocate(1500 * MIB);
    report(spike, 1500 * MIB);
    report(spike, -1);
    MUST(cuMemFree(spike));
    for (int change = is_cache ? -ENTRIES : 0; change < CHANGES; change++) {
        keep(is_cache ? (change + ENTRIES) % ENTRIES : 0,
             (size_t)(is_cache ? 50 : 200 + 20 * change) * MIB);
        for (int pass = 0; pass < (change < 0 ? 1 : PASSES_A_CHANGE); pass++)
            run_layers(scratch, MIB);
    }
    return 0;
}
