/* A library whose constructor runs before the tracer's, and whose destructor runs late. */
#include "../../preload/programs/driver.h"

static CUdeviceptr block;

__attribute__((constructor)) static void before_main(void)
{
    enter_device(0);
    block = allocate(MIB);
    allocate(2 * MIB);
}

__attribute__((destructor)) static void after_main(void)
{
    cuMemFree(block); /* the driver may have shut down */
}
