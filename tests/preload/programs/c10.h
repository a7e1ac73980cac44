/* The two report functions of PyTorch's libc10, as C sees them, and the stand-in's record. */
#ifndef C10_H
#define C10_H

#include <stddef.h>
#include <stdint.h>

enum {
    C10_CPU = 0,
    C10_CUDA = 1,
};

struct c10_device {
    int8_t type;
    int8_t index;
};

void c10_report_usage(
    void *block, int64_t size_bytes, size_t allocated_bytes, size_t reserved_bytes,
    struct c10_device device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");

void c10_report_out_of_memory(
    int64_t size_bytes, size_t allocated_bytes, size_t reserved_bytes,
    struct c10_device device) __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");

/* The latest report that reached the stand-in. */
extern struct c10_received {
    long count;
    void *block;
    int64_t size_bytes;
    size_t allocated_bytes;
    size_t reserved_bytes;
    struct c10_device device;
} c10_received;

#endif
