/* cuBLAS: handles, and nothing computed. */
#include "standin.h"

MAKE_HANDLE(cublasCreate_v2)

int cublasGetMathMode(UNUSED void *handle, int *mode)
{
    *mode = 0;
    return 0;
}

int cublasGetPointerMode_v2(UNUSED void *handle, int *mode)
{
    *mode = 0;
    return 0;
}
