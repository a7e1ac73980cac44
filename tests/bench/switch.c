/* Preloaded before the tracer, sends PyTorch's reports through it or past it. One process can then
 * take turns, and so has the same luck with addresses traced and untraced. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

typedef void usage_function(void *address, int64_t change, size_t allocated, size_t reserved,
                            int16_t device);
usage_function report_usage __asm__(REPORT_USAGE);

enum {
    TURN_REPORTS = 128
};

static usage_function *targets[2];
static int is_traced = 1, is_warm;
static long *spans_ns, *sums_ns, turn_start_ns;
static int spans_left, turn_left, timed_reports;

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

void switch_tracer(int is_on)
{
    is_traced = is_on;
}

/* Keeps how long each of the next `count` reports takes. */
void time_reports(long *spans, int count)
{
    spans_ns = spans;
    spans_left = count;
}

static void end_turn(void)
{
    long end_ns = now_ns();
    if (sums_ns && is_warm)
        sums_ns[is_traced] += end_ns - turn_start_ns;
    turn_start_ns = end_ns;
    turn_left = TURN_REPORTS;
}

/* Switches every other turn, and adds the time of each second turn to sums[0] or sums[1], until
 * `sums` is NULL. The first brings back the caches that a server's tracer would never have lost.
 * Returns how many reports were timed. */
int alternate(long *sums)
{
    int timed = timed_reports;
    end_turn();
    sums_ns = sums;
    is_warm = timed_reports = 0;
    return timed;
}

void report_usage(void *address, int64_t change, size_t allocated, size_t reserved, int16_t device)
{
    if (!targets[0]) {
        void *c10 = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
        targets[1] = (usage_function *)dlsym(RTLD_NEXT, REPORT_USAGE);
        targets[0] = (usage_function *)dlsym(c10, REPORT_USAGE);
    }
    if (sums_ns && !--turn_left) {
        end_turn();
        is_traced ^= is_warm;
        is_warm = !is_warm;
    }
    timed_reports += is_warm;
    long start_ns = spans_left ? now_ns() : 0;
    targets[is_traced](address, change, allocated, reserved, device);
    if (start_ns) {
        *spans_ns++ = now_ns() - start_ns + 1;
        spans_left--;
    }
}
