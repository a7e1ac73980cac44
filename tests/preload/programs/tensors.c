/* Stands in for PyTorch's caching allocator: carves tensors from a segment and reports them to c10.
 * Built as a program, and as a library whose `main` run_local.c calls. */
#include "c10.h"
#include "driver.h"
#include "scenario.h"

static const size_t segment_bytes = 64 * MIB;
static const struct c10_device gpu = {C10_CUDA, 0};
static CUdeviceptr segment;
static size_t allocated_bytes;
static long reports;

static void expect_forwarded(void *block, int64_t size_bytes, struct c10_device device)
{
    EXPECT(c10_received.count, ++reports);
    EXPECT(c10_received.block, block);
    EXPECT(c10_received.size_bytes, size_bytes);
    EXPECT(c10_received.allocated_bytes, allocated_bytes);
    EXPECT(c10_received.reserved_bytes, segment_bytes);
    REQUIRE(c10_received.device.type == device.type && c10_received.device.index == device.index);
}

static void report(void *block, int64_t size_bytes, struct c10_device device)
{
    c10_report_usage(block, size_bytes, allocated_bytes, segment_bytes, device);
    expect_forwarded(block, size_bytes, device);
}

/* A negative size frees. */
static void tensor(size_t offset_mib, int size_mib)
{
    int64_t size_bytes = size_mib * (int64_t)MIB;
    allocated_bytes += (size_t)size_bytes;
    report((void *)(segment + offset_mib * MIB), size_bytes, gpu);
}

static void report_out_of_memory(size_t size_bytes)
{
    c10_report_out_of_memory((int64_t)size_bytes, allocated_bytes, segment_bytes, gpu);
    expect_forwarded(NULL, (int64_t)size_bytes, gpu);
}

static void carve(void)
{
    enter_device(0);
    segment = allocate(segment_bytes);
    tensor(0, 10);
    tensor(10, 30);
    tensor(10, -30);
    tensor(10, 4);
}

static void on_the_cpu(void)
{
    static char block[512];
    report(block, sizeof block, (struct c10_device){C10_CPU, -1});
}

static void on_both(void)
{
    carve();
    on_the_cpu();
}

/* The segment that is asked for is larger than the request, and is asked for twice. */
static void fail(void)
{
    CUdeviceptr block;
    for (int attempt = 0; attempt < 2; attempt++)
        EXPECT(cuMemAlloc(&block, TOO_MUCH), CUDA_ERROR_OUT_OF_MEMORY);
    free_bytes();
    report_out_of_memory(TOO_MUCH - 512);
}

/* The argument is the exit status. The frees are those of an exception on its way out. */
static void out_of_memory(void)
{
    carve();
    fail();
    tensor(10, -4);
    exit(number_argument(0));
}

static void over_the_fraction(void)
{
    carve();
    report_out_of_memory(100 * MIB);
    exit(1);
}

static void carries_on(void)
{
    carve();
    fail();
    for (int step = 0; step < 1000; step++) {
        tensor(20, 8);
        tensor(20, -8);
    }
}

static void keeps_failing(void)
{
    carve();
    for (int step = 0; step < 500; step++)
        fail();
    exit(1);
}

static void hangs_after_failing(void)
{
    carve();
    fail();
    pause_for_test();
}

/* The failed call is followed by a tensor from the cache, with no further CUDA call. */
static void served_from_the_cache(void)
{
    CUdeviceptr block;
    carve();
    MUST(cuMemAlloc(&block, free_bytes() - 4 * MIB));
    EXPECT(cuMemAlloc(&block, 20 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
    tensor(20, 20);
    exit(number_argument(0));
}

static void frees_after_pauses(void)
{
    carve();
    usleep(100 * 1000);
    tensor(10, -4);
    usleep(100 * 1000);
    tensor(0, -10);
}

MAIN_OF_SCENARIOS(SCENARIO(carve), SCENARIO(on_the_cpu), SCENARIO(on_both), SCENARIO(out_of_memory),
                  SCENARIO(over_the_fraction), SCENARIO(carries_on), SCENARIO(keeps_failing),
                  SCENARIO(hangs_after_failing), SCENARIO(served_from_the_cache),
                  SCENARIO(frees_after_pauses))
