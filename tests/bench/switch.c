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

static usage_function *target;
static long *spans_ns;
static int spans_left;

/* Keeps how long each of the next `count` reports takes. */
void time_reports(long *spans, int count)
{
    spans_ns = spans;
    spans_left = count;
}

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

void switch_tracer(int is_on)
{
    void *library = is_on ? RTLD_NEXT : dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
    target = (usage_function *)dlsym(library, REPORT_USAGE);
}

void report_usage(void *address, int64_t change, size_t allocated, size_t reserved, int16_t device)
{
    if (!target)
        switch_tracer(1);
    long start_ns = spans_left ? now_ns() : 0;
    target(address, change, allocated, reserved, device);
    if (start_ns) {
        *spans_ns++ = now_ns() - start_ns + 1;
        spans_left--;
    }
}
