/* A server whose habits come from a seed: its GPUs, its passes' sizes, what it keeps, how often it
 * asks what is free, and what befalls it.
 *
 * usage: random_server SEED EVENTS exit|fail|kill
 * With `fail`, an image that is too large ends it. */
#include "../../preload/programs/c10.h"
#include "../../preload/programs/driver.h"
#include "noise.h"
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <vlmtrace.h>

#define SLOT_BYTES (8 * MIB)
#define KEPT_BYTES (MIB / 4)

enum {
    SLOTS = 12,
    MOST_KEPT = 2048,
};

static struct gpu {
    CUdeviceptr scratch, store;
    long long kept_count;
} gpus[2];
static int device;
static long long events;
static uint64_t seed;

static bool one_in(uint64_t count)
{
    return count && !noise_below(&seed, count);
}

static void report(CUdeviceptr address, long long bytes)
{
    c10_report_usage((void *)address, bytes, 0, 0, (struct c10_device){C10_CUDA, (int8_t)device});
    events++;
}

void run_layers(const char *phase, long long most_bytes);
void run_layers(const char *phase, long long most_bytes)
{
    long long bytes = 512 * (1 + (long long)noise_below(&seed, (uint64_t)most_bytes / 512));
    vlmtrace_set_phase(phase);
    for (size_t i = 0; i < SLOTS; i++)
        report(gpus[device].scratch + i * SLOT_BYTES, bytes);
    for (size_t i = 0; i < SLOTS; i++)
        report(gpus[device].scratch + i * SLOT_BYTES, -bytes);
}

void keep_answer(long long limit);
void keep_answer(long long limit)
{
    struct gpu *gpu = &gpus[device];
    CUdeviceptr address = gpu->store + (uint64_t)(gpu->kept_count % limit) * KEPT_BYTES;
    vlmtrace_set_phase("activations");
    if (gpu->kept_count++ >= limit)
        report(address, -(long long)KEPT_BYTES);
    report(address, KEPT_BYTES);
}

void encode_image(size_t bytes);
void encode_image(size_t bytes)
{
    CUdeviceptr segment;
    vlmtrace_set_phase("vision_activations");
    if (cuMemAlloc(&segment, bytes)) {
        c10_report_out_of_memory((int64_t)bytes, 0, 0,
                                 (struct c10_device){C10_CUDA, (int8_t)device});
        return;
    }
    report(segment, (long long)bytes);
    report(segment, -(long long)bytes);
    MUST(cuMemFree(segment));
}

static void load(void)
{
    enter_device(device);
    vlmtrace_set_phase("llm_weights");
    CUdeviceptr weights = allocate(256 * MIB);
    for (size_t i = 0; i < 64; i++)
        report(weights + i * 4 * MIB, 4 * MIB);
    vlmtrace_set_phase("llm_activations");
    gpus[device] = (struct gpu){allocate(SLOTS * SLOT_BYTES), allocate(MOST_KEPT * KEPT_BYTES), 0};
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    seed = strtoull(argv[1], NULL, 10) * 2654435761U + 1;
    long long wanted = strtoll(argv[2], NULL, 10), passes = wanted / (2 * SLOTS);
    int gpu_count = 1 + one_in(3);
    long long most_bytes = one_in(2) ? 512 : SLOT_BYTES, limit = one_in(2) ? MOST_KEPT : 16;
    uint64_t keeps = one_in(2) * (uint64_t)passes / 500, asks = one_in(2) * 2000U,
             marks = one_in(3) * (uint64_t)passes / 10, images = one_in(2) * 5000U,
             refusals = one_in(3) * (uint64_t)passes;
    for (device = 0; device < gpu_count; device++)
        load();
    for (device = 0; events < wanted;) {
        if (gpu_count > 1 && one_in(1000))
            enter_device(device = !device);
        run_layers(one_in(100) ? "kv_cache" : "llm_activations", most_bytes);
        if (one_in(keeps))
            keep_answer(limit);
        if (one_in(asks))
            free_bytes();
        if (one_in(marks))
            vlmtrace_mark("a batch");
        if (one_in(images))
            encode_image((1 + noise_below(&seed, 200)) * 2 * MIB);
        if (one_in(refusals))
            encode_image(TOO_MUCH);
    }
    fact(events, "events");
    if (!strcmp(argv[3], "fail"))
        encode_image(1536 * MIB);
    if (!strcmp(argv[3], "kill"))
        raise(SIGKILL);
    return !strcmp(argv[3], "fail");
}
