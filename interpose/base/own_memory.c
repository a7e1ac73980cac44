/* Not process_vm_readv, for which a sandbox may kill the process. */
#include "interpose/base/own_memory.h"

#include <fcntl.h>
#include <unistd.h>

#include "interpose/base/fork_gate.h"

int own_memory_open(void)
{
    fork_gate_enter();
    return open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
}

void own_memory_close(int fd)
{
    if (fd >= 0)
        close(fd);
    fork_gate_leave();
}
