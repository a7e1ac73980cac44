/* The driver's module and kernel calls, added to the simulated driver. Kernels do not run. */
#include "standin.h"

enum {
    FUNCTION_MAX_THREADS = 0,
    FUNCTION_REGISTERS = 4,
};

MAKE_HANDLE(cuModuleLoad)
MAKE_HANDLE(cuModuleLoadData)
MAKE_HANDLE(cuModuleLoadDataEx)
MAKE_HANDLE(cuModuleGetFunction)
MAKE_HANDLE(cuLibraryLoadData)
MAKE_HANDLE(cuLibraryGetKernel)
ANSWER(cuOccupancyMaxActiveBlocksPerMultiprocessor, int, 2)
ANSWER(cuCtxGetLimit, size_t, 1 << 20)

int cuFuncGetAttribute(int *value, int attribute)
{
    *value = attribute == FUNCTION_MAX_THREADS ? 1024 : attribute == FUNCTION_REGISTERS ? 32 : 0;
    return 0;
}
