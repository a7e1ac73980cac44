/* Preloaded before the tracer, calls a function of the program's after each tensor is traced. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#define REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

typedef void usage_function(void *address, int64_t change, size_t allocated, size_t reserved,
                            int16_t device);
usage_function report_usage __asm__(REPORT_USAGE);

void (*witness)(void);

void report_usage(void *address, int64_t change, size_t allocated, size_t reserved, int16_t device)
{
    ((usage_function *)dlsym(RTLD_NEXT, REPORT_USAGE))(address, change, allocated, reserved,
                                                       device);
    if (witness && change > 0 && (device & 0xff) == 1)
        witness();
}
