/* Times CUDA calls from 35 native frames deep, or bare backtraces from there.
 *
 * usage: calls allocate|free|unwind|latency THREADS ROUNDS
 * `free` is an allocation and its free. `latency` times each of those calls alone. */
#define UNW_LOCAL_ONLY
#include "../preload/programs/check.h"
#include <libunwind.h>
#include <pthread.h>
#include <stdint.h>
#include <time.h>

int cuMemAlloc_v2(uint64_t *address, size_t size);
int cuMemFree_v2(uint64_t address);

enum {
    FRAMES = 35
};

static char mode;
static long rounds;

static long long now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static int ascending(const void *left, const void *right)
{
    return (*(const int *)left > *(const int *)right) - (*(const int *)left < *(const int *)right);
}

/* At a million events a second, which is several times a busy server's rate. */
static void time_each(void)
{
    int *spans_ns = calloc((size_t)rounds, sizeof *spans_ns);
    REQUIRE(spans_ns);
    uint64_t address = 0;
    for (long round = -2; round < rounds; round++) {
        long long start_ns = now_ns(CLOCK_MONOTONIC);
        round % 2 ? cuMemFree_v2(address) : cuMemAlloc_v2(&address, 512);
        spans_ns[round < 0 ? 0 : round] = (int)(now_ns(CLOCK_MONOTONIC) - start_ns);
        while (now_ns(CLOCK_MONOTONIC) < start_ns + 1000)
            continue;
    }
    qsort(spans_ns, (size_t)rounds, sizeof *spans_ns, ascending);
    fact(spans_ns[rounds / 2], "median_ns");
    fact(spans_ns[rounds / 1000 * 999], "rare_ns");
    fact(spans_ns[rounds - 1], "worst_ns");
    free(spans_ns);
}

__attribute__((noinline)) static void work(long count)
{
    void *frames[256];
    uint64_t address;
    while (count--) {
        if (mode == 'u')
            unw_backtrace(frames, COUNT(frames));
        else
            cuMemAlloc_v2(&address, 512);
        if (mode == 'f')
            cuMemFree_v2(address);
    }
}

__attribute__((noinline)) static int descend(int depth) // NOLINT(misc-no-recursion)
{
    volatile int kept = depth;
    if (depth)
        descend(depth - 1);
    else if (mode == 'l')
        time_each();
    else
        work(rounds);
    return kept;
}

static void *run(void *unused)
{
    descend(FRAMES - 5); /* work, the last descend, run and the thread's two */
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[256];
    REQUIRE(argc == 4);
    mode = *argv[1];
    long count = strtol(argv[2], NULL, 10);
    rounds = strtol(argv[3], NULL, 10);
    REQUIRE(count <= (long)COUNT(threads));
    uint64_t address;
    cuMemAlloc_v2(&address, 512);

    long long wall_ns = now_ns(CLOCK_MONOTONIC), cpu_ns = now_ns(CLOCK_PROCESS_CPUTIME_ID);
    for (long i = 0; i < count; i++)
        MUST(pthread_create(&threads[i], NULL, run, NULL));
    for (long i = 0; i < count; i++)
        MUST(pthread_join(threads[i], NULL));
    fact(now_ns(CLOCK_MONOTONIC) - wall_ns, "wall_ns");
    fact(now_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns, "cpu_ns");
    return 0;
}
