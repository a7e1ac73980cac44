/* The driver's module, kernel and copy calls, added to the simulated driver. Kernels do not run. */
#include <dlfcn.h>

#include "../driver/driver.h"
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

/* The resolver gives this to every version of CUDA; they differ only in the later arguments. */
int cuMemcpyBatchAsync(const CUdeviceptr *to, const CUdeviceptr *from, const size_t *bytes,
                       size_t count)
{
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; i < count && result == CUDA_SUCCESS; i++)
        result = cuMemcpy(to[i], from[i], bytes[i]);
    return result;
}

__attribute__((visibility("hidden"))) void *sim_other_entry_point(const char *name)
{
    Dl_info self;
    dladdr((void *)sim_other_entry_point, &self);
    void *library = dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    void *function = dlsym(library, name);
    char second_form[128];
    snprintf(second_form, sizeof second_form, "%s_v2", name);
    return function ? function : dlsym(library, second_form);
}

/* Takes memory as loading kernels or making graphs does on a real GPU: with no allocation. */
CUresult sim_take_overhead(size_t bytes)
{
    ENTER();
    CUcontext context;
    TRY(context_current(&context));
    REQUIRE(ledger_take(device_gpu(context->device), bytes), OUT_OF_MEMORY);
    context->own_bytes += bytes;
    return CUDA_SUCCESS;
}
