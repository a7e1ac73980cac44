/* A server with a caching allocator that runs for a given number of events, and prints the truth
 * about itself. A third of the way in it peaks; half-way a request fails and it goes on.
 *
 * usage: server EVENTS LIVE_TENSORS steady|leak [killed]
 * With `leak`, it keeps answers at such a rate that the GPU fills at the end.
 * SERVER_EVENTS_A_SECOND slows it to about that rate. */
#include "../../preload/programs/c10.h"
#include "../../preload/programs/driver.h"
#include "noise.h"
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>
#include <vlmtrace.h>

#define SEGMENT_BYTES (32 * MIB)
#define ANSWER_BYTES MIB
#define PACED_EVENTS 1000LL

struct arena {
    CUdeviceptr next, end;
    size_t held_bytes;
};

static const struct c10_device gpu = {C10_CUDA, 0};
static long long events, tensors, live_bytes, peak_bytes;
static uint64_t seed = 1;
static struct arena weights, answers;
static CUdeviceptr scratch;

static void report(CUdeviceptr address, long long bytes)
{
    c10_report_usage((void *)address, bytes, 0, 0, gpu);
    events++;
    tensors += bytes > 0;
    live_bytes += bytes;
    peak_bytes = live_bytes > peak_bytes ? live_bytes : peak_bytes;
}

static bool carve(struct arena *arena, size_t bytes)
{
    if (arena->next + bytes > arena->end) {
        if (cuMemAlloc(&arena->next, SEGMENT_BYTES)) {
            c10_report_out_of_memory((int64_t)bytes, 0, 0, gpu);
            return false;
        }
        arena->end = arena->next + SEGMENT_BYTES;
    }
    report(arena->next, (long long)bytes);
    arena->next += bytes;
    arena->held_bytes += bytes;
    return true;
}

void decode_step(void);
void decode_step(void)
{
    long long sizes[16];
    for (size_t i = 0; i < COUNT(sizes); i++)
        report(scratch + i * 2 * MIB, sizes[i] = 512 * (1 + (long long)noise_below(&seed, 4096)));
    for (size_t i = 0; i < COUNT(sizes); i++)
        report(scratch + i * 2 * MIB, -sizes[i]);
}

bool remember_answer(void);
bool remember_answer(void)
{
    return carve(&answers, ANSWER_BYTES);
}

static void encode_large_image(void)
{
    vlmtrace_set_phase("vision_activations");
    CUdeviceptr segment = allocate(1024 * MIB);
    report(segment, 1000 * MIB);
    report(segment, -1000 * (long long)MIB);
    MUST(cuMemFree(segment));
    vlmtrace_set_phase("llm_activations");
}

static void print_peak_memory(void)
{
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    REQUIRE(status);
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, "VmHWM:", 6))
            fact(1024 * strtoll(line + 6, NULL, 10), "resident_peak_bytes");
    fclose(status);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4 || argc == 5);
    long long wanted = strtoll(argv[1], NULL, 10), live = strtoll(argv[2], NULL, 10);
    bool is_leaking = !strcmp(argv[3], "leak"), has_peaked = false, has_failed = false,
         is_full = false;
    const char *rate = getenv("SERVER_EVENTS_A_SECOND");
    enter_device(0);
    vlmtrace_set_phase("llm_weights");
    while (live--)
        REQUIRE(carve(&weights, 512 * (1 + noise_below(&seed, 64))));
    vlmtrace_set_phase("llm_activations");
    scratch = allocate(SEGMENT_BYTES);

    double bytes_an_event = (double)(free_bytes() - SEGMENT_BYTES) / (double)wanted;
    while (is_leaking ? !is_full : events < wanted) {
        decode_step();
        if (rate && events / PACED_EVENTS != (events - 32) / PACED_EVENTS)
            usleep((useconds_t)(PACED_EVENTS * 1000000 / strtoll(rate, NULL, 10)));
        if (!has_peaked && (has_peaked = events > wanted / 3))
            encode_large_image();
        CUdeviceptr refused;
        if (!has_failed && (has_failed = events > wanted / 2))
            EXPECT(cuMemAlloc(&refused, TOO_MUCH), CUDA_ERROR_OUT_OF_MEMORY);
        if (is_leaking && (double)answers.held_bytes < bytes_an_event * (double)events)
            is_full = !remember_answer();
    }
    fact(events, "events");
    fact(tensors, "tensors");
    fact(peak_bytes, "tensor_peak_bytes");
    fact((long long)weights.held_bytes, "llm_weights");
    fact((long long)answers.held_bytes, "leaked_bytes");
    fact((long long)free_bytes(), "free_bytes");
    print_peak_memory();
    if (argc == 5 && !fflush(stdout))
        raise(SIGKILL);
    return is_full;
}
