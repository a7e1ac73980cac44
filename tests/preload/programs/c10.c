/* Stands in for libc10.so: keeps the latest report, so that a test can see it was forwarded. */
#include "c10.h"

struct c10_received c10_received;

void c10_report_usage(void *block, int64_t size_bytes, size_t allocated_bytes,
                      size_t reserved_bytes, struct c10_device device)
{
    c10_received = (struct c10_received){c10_received.count + 1, block,          size_bytes,
                                         allocated_bytes,        reserved_bytes, device};
}

void c10_report_out_of_memory(int64_t size_bytes, size_t allocated_bytes, size_t reserved_bytes,
                              struct c10_device device)
{
    c10_received = (struct c10_received){c10_received.count + 1, NULL,           size_bytes,
                                         allocated_bytes,        reserved_bytes, device};
}
