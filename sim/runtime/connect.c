/* Reaches the driver as NVIDIA's runtime does: it opens the library, finds the resolver with dlsym,
 * asks the resolver for itself, and asks that one for everything else. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "runtime.h"

#if CUDART_VERSION >= 12000
#define RESOLVER cuGetProcAddress_v2
#define RESOLVER_SINCE 12000
#define RESOLVE(name, function, version, flags, status) \
    resolver(name, function, version, flags, (CUdriverProcAddressQueryResult *)(status))
#else
#define RESOLVER cuGetProcAddress
#define RESOLVER_SINCE 11030
#define RESOLVE(name, function, version, flags, status) resolver(name, function, version, flags)
#endif
#define QUOTE(name) #name
#define NAME_OF(macro) QUOTE(macro)

struct driver_table sim_driver;
static __typeof__(RESOLVER) *resolver;
static int driver_version;

static void *look_up(const char *name, int since, cuuint64_t flags)
{
    void *function = NULL;
    if (since <= CUDART_VERSION)
        RESOLVE(name, &function, since, flags, NULL);
    return function;
}

#define LOOK_UP(name, since, export) \
    sim_driver.export = look_up(#name, since, CU_GET_PROC_ADDRESS_DEFAULT);
#define LOOK_UP_BOTH(name, since, export) \
    LOOK_UP(name, since, export)          \
    sim_driver.export##_ptsz = look_up(#name, since, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);

static void connect_once(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    resolver = library ? dlsym(library, NAME_OF(RESOLVER)) : NULL;
    if (resolver)
        resolver = look_up("cuGetProcAddress", RESOLVER_SINCE, CU_GET_PROC_ADDRESS_DEFAULT);
    if (!resolver)
        return;
    look_up("", 0, CU_GET_PROC_ADDRESS_DEFAULT); /* NVIDIA's runtime asks for this too */
    CURRENT_ENTRY_POINTS(LOOK_UP, LOOK_UP_BOTH)
    SUPERSEDED_ENTRY_POINTS(LOOK_UP, LOOK_UP_BOTH)
    sim_driver.cuDriverGetVersion(&driver_version);
    atexit(runtime_release_contexts);
}

cudaError_t runtime_connect(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, connect_once);
    bool recent = driver_version / 1000 >= CUDART_VERSION / 1000;
    return runtime_result(recent ? cudaSuccess : cudaErrorInsufficientDriver);
}

cudaError_t runtime_start_driver(void)
{
    static _Atomic bool started;
    TRY(runtime_connect());
    if (!started)
        TRY(sim_driver.cuInit(0));
    started = true;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
    REQUIRE(version);
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version)
{
    REQUIRE(version);
    runtime_connect();
    *version = driver_version;
    return cudaSuccess;
}

static cudaError_t entry_point(const char *name, void **function, unsigned version,
                               cuuint64_t flags, enum cudaDriverEntryPointQueryResult *status)
{
    (void)status;
    TRY(runtime_start_driver());
    return runtime_result(RESOLVE(name, function, (int)version, flags, status));
}

static cuuint64_t per_thread_by_default(cuuint64_t flags)
{
    return flags ? flags : cudaEnablePerThreadDefaultStream;
}

#if CUDART_VERSION >= 12000
cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *status)
{
    return entry_point(name, function, version, flags, status);
}

cudaError_t cudaGetDriverEntryPointByVersion_ptsz(const char *name, void **function,
                                                  unsigned version, unsigned long long flags,
                                                  enum cudaDriverEntryPointQueryResult *status)
{
    return entry_point(name, function, version, per_thread_by_default(flags), status);
}

cudaError_t cudaGetDriverEntryPoint(const char *name, void **function, unsigned long long flags,
                                    enum cudaDriverEntryPointQueryResult *status)
{
    return entry_point(name, function, CUDART_VERSION, flags, status);
}

cudaError_t cudaGetDriverEntryPoint_ptsz(const char *name, void **function,
                                         unsigned long long flags,
                                         enum cudaDriverEntryPointQueryResult *status)
{
    return entry_point(name, function, CUDART_VERSION, per_thread_by_default(flags), status);
}
#else
cudaError_t cudaGetDriverEntryPoint(const char *name, void **function, unsigned long long flags)
{
    return entry_point(name, function, CUDART_VERSION, flags, NULL);
}

cudaError_t cudaGetDriverEntryPoint_ptsz(const char *name, void **function,
                                         unsigned long long flags)
{
    return entry_point(name, function, CUDART_VERSION, per_thread_by_default(flags), NULL);
}
#endif
