/* A second interposer, which the tracer's hook calls in place of the driver. For two sizes it
 * throws, or waits to be cancelled. */
#include <dlfcn.h>
#include <stdexcept>
#include <unistd.h>

extern "C" int cuMemAlloc_v2(unsigned long long *address, size_t size)
{
    if (size == 1)
        throw std::runtime_error("from beneath the hook");
    while (size == 2)
        pause();
    return reinterpret_cast<decltype(&cuMemAlloc_v2)>(dlsym(RTLD_NEXT, "cuMemAlloc_v2"))(address,
                                                                                         size);
}
