/* Goes through the rows that the linker has gathered. */
#include "interpose/base/at_fork.h"

#include <string.h>

extern const struct at_fork __start_vlmtrace_at_fork[] __attribute__((visibility("hidden")));
extern const struct at_fork __stop_vlmtrace_at_fork[] __attribute__((visibility("hidden")));

void at_fork_run(void)
{
    for (const struct at_fork *row = __start_vlmtrace_at_fork; row < __stop_vlmtrace_at_fork; row++)
        if (row->function)
            row->function();
        else
            memset(row->memory, 0, row->size);
}
