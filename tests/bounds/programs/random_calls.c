/* Makes a random sequence of calls on two GPUs, many of them wrong, and after each leaves a mark
 * with the simulator's books. check_steps.c compares.
 *
 * usage: random_calls SEED STEPS */
#include "../../preload/programs/c10.h"
#include "../../preload/programs/driver.h"
#include "noise.h"
#include <sim_books.h>
#include <vlmtrace.h>

#define PAGE (2 * MIB)

enum {
    SLOTS = 12,
    GPUS = 2
};

static uint64_t seed;
static int gpu;
static CUstream stream;
/* A slot keeps its value after a free, so that stale ones are used too. */
static CUdeviceptr blocks[SLOTS], pooled[SLOTS], reserved;
static CUmemGenericAllocationHandle handles[SLOTS];
static void *pinned[SLOTS];

#define ANY(array) (array)[noise_below(&seed, COUNT(array))]

static size_t any_size(void)
{
    static const size_t limits[] = {1, 4096, 4096, 4 * MIB, 4 * MIB, 300 * MIB};
    return noise_below(&seed, ANY(limits));
}

static CUdeviceptr any_page(void)
{
    return reserved + noise_below(&seed, SLOTS) * PAGE;
}

static void use_gpu(int ordinal)
{
    CUcontext context;
    gpu = ordinal;
    if (!cuDevicePrimaryCtxRetain(&context, gpu))
        cuCtxSetCurrent(context);
}

static void call_about_blocks(void)
{
    size_t pitch;
    switch (noise_below(&seed, 10)) {
    case 0:
        cuMemAllocManaged(&ANY(blocks), any_size(), 1);
        break;
    case 1:
        cuMemAllocPitch(&ANY(blocks), &pitch, 1 + noise_below(&seed, 3000), noise_below(&seed, 50),
                        4);
        break;
    case 2:
        cuMemAllocAsync(&ANY(pooled), any_size(), stream);
        break;
    case 3:
        cuMemFreeAsync(ANY(pooled), stream);
        break;
    case 4:
        cuMemFree(ANY(pooled) + 512 * noise_below(&seed, 2));
        break;
    case 5:
    case 6:
        cuMemAlloc(&ANY(blocks), any_size());
        break;
    default:
        cuMemFree(ANY(blocks));
    }
}

static void call_about_pages(void)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu}};
    switch (noise_below(&seed, 7)) {
    case 0:
        cuMemCreate(&ANY(handles), PAGE, &properties, 0);
        break;
    case 1:
    case 2:
        cuMemMap(any_page(), PAGE, 0, ANY(handles), 0);
        break;
    case 3:
        cuMemUnmap(any_page(), PAGE * (1 + noise_below(&seed, 2)));
        break;
    case 4:
        cuMemRetainAllocationHandle(&ANY(handles), (void *)any_page());
        break;
    default:
        cuMemRelease(ANY(handles));
    }
}

/* Tensors are not in the books, but a state must restore them. Their pages sleep and wake. */
static void call_about_tensors(void)
{
    CUdeviceptr page = reserved + (2 * SLOTS + noise_below(&seed, 4)) * PAGE;
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemGenericAllocationHandle handle;
    if (noise_below(&seed, 4)) {
        c10_report_usage((void *)(page + noise_below(&seed, 2) * MIB),
                         noise_below(&seed, 2) ? -1 : (int64_t)MIB, 0, 0,
                         (struct c10_device){C10_CUDA, 0});
    } else if (cuMemUnmap(page, PAGE) && !cuMemCreate(&handle, PAGE, &properties, 0)) {
        MUST(cuMemMap(page, PAGE, 0, handle, 0));
        MUST(cuMemRelease(handle));
    }
}

static void call(void)
{
    uint64_t kind = noise_below(&seed, 200);
    if (kind < 85) {
        call_about_blocks();
    } else if (kind < 160) {
        call_about_pages();
    } else if (kind < 180) {
        call_about_tensors();
    } else if (kind < 185) {
        cuMemAllocHost(&ANY(pinned), 4096);
    } else if (kind < 190) {
        cuMemFreeHost(ANY(pinned));
    } else if (kind < 194) {
        cuCtxSynchronize();
    } else {
        if (kind == 199)
            cuDevicePrimaryCtxReset(gpu);
        use_gpu((int)noise_below(&seed, GPUS));
    }
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    seed = strtoull(argv[1], NULL, 10);
    enter_device(0);
    MUST(cuMemAddressReserve(&reserved, PAGE * 3 * SLOTS, 0, 0, 0));
    const struct sim_books *books =
        mmap(NULL, sizeof *books, PROT_READ, MAP_SHARED, sim_books_open(O_RDONLY), 0);
    const struct sim_usage *used = books->processes[0].devices;
    for (long steps = strtol(argv[2], NULL, 10); steps; steps--) {
        call();
        char mark[128];
        snprintf(mark, sizeof mark, "%lu %lu %lu %lu", used[0].allocations + used[1].allocations,
                 used[0].frees + used[1].frees, used[0].live_bytes + used[1].live_bytes,
                 used[SIM_HOST].live_bytes);
        vlmtrace_mark(mark);
    }
    return 0;
}
