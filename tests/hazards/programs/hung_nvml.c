/* An NVML that never answers, as with a GPU that has fallen off the bus. */
#include <unistd.h>

int nvmlInit_v2(void);
int nvmlInit_v2(void)
{
    for (;;)
        pause();
}

int nvmlDeviceGetHandleByUUID(void);
int nvmlDeviceGetHandleByUUID(void)
{
    return nvmlInit_v2();
}
