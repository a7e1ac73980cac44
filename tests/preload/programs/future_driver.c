/* Offers forms of the driver's functions that no CUDA has yet. */
#include "future_driver.h"

#include <string.h>

int cuMemAlloc_v9(size_t size, struct ballast ballast, float share, int a, int b, int c, int d,
                  int e, int f, int g, int h)
{
    if (memcmp(&ballast, &BALLAST, sizeof ballast) != 0 || share != 0.5F || a != 1 || b != 2 ||
        c != 3 || d != 4 || e != 5 || f != 6 || g != 7 || h != 8)
        return CUDA_ERROR_INVALID_VALUE;
    return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

static int present_form(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status)
{
    (void)name, (void)flags, (void)status;
    *function = version >= FUTURE_VERSION ? (void *)cuMemAlloc_v9 : (void *)present_form;
    return CUDA_SUCCESS;
}
