/* Asks the driver about itself, and allocates by each route. This runs in a child, so that a broken
 * driver cannot take the doctor with it. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "analyzer/doctor/doctor.h"
#include "common/base/text.h"

/* Bound by the loader, as in a program that is linked to the driver. */
extern int cuMemAlloc_v2(uint64_t *address, size_t bytes) __attribute__((weak));
extern int cuMemFree_v2(uint64_t address) __attribute__((weak));

typedef int allocator(uint64_t *address, size_t bytes, uintptr_t flags_or_stream);
typedef int releaser(uint64_t address, void *stream);

enum {
    LACKS_FUNCTION = -1,
    GRAIN_BYTES = 2 << 20,
    CUDA_11_8 = 11080,
};

static void *library;

#define CALL(name, parameters, ...) \
    (dlsym(library, name) ? ((int(*) parameters)dlsym(library, name))(__VA_ARGS__) : LACKS_FUNCTION)

static void describe_gpus(void)
{
    int version = 0, count = 0, status;
    CALL("cuDriverGetVersion", (int *), &version);
    bool is_known = version >= CUDA_11_8 && version < 14000;
    printf("%s Driver: CUDA %d.%d%s\n", is_known ? "ok" : "warning", version / 1000,
           version % 1000 / 10, is_known ? "" : "; vlmtrace follows 11.8 to 13");
    if ((status = CALL("cuInit", (unsigned), 0)) ||
        (status = CALL("cuDeviceGetCount", (int *), &count)) || !count)
        printf("absent GPU: the driver finds none (error %d); in a container, pass --gpus all\n",
               status);
    for (int device = 0; device < count; device++) {
        char name[128] = "";
        size_t bytes = 0;
        CALL("cuDeviceGetName", (char *, int, int), name, sizeof name - 1, device);
        CALL("cuDeviceTotalMem_v2", (size_t *, int), &bytes, device);
        printf("ok GPU %d: %s, %s\n", device, name, BYTES(bytes));
    }
}

static void describe_nvml(void)
{
    char version[96] = "";
    library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    int status = library ? CALL("nvmlInit_v2", (void), ) : LACKS_FUNCTION;
    if (!status)
        CALL("nvmlSystemGetDriverVersion", (char *, unsigned), version, sizeof version - 1);
    if (status)
        printf("warning NVML: it %s, so other processes on the GPU cannot be named\n",
               library ? format("does not start (error %d)", status) : "is missing");
    else
        printf("ok NVML: driver %s\n", version);
}

/* Each trial has a size of its own, by which the trace is searched. */
static size_t next_size(void)
{
    static size_t count;
    return ++count * GRAIN_BYTES;
}

static void tell(const char *subject, int status, size_t bytes)
{
    if (status == LACKS_FUNCTION)
        printf("absent %s: not available\n", subject);
    else if (status)
        printf("warning %s: not tried, since CUDA refused (error %d)\n", subject, status);
    else
        printf("allocated %s: %zu\n", subject, bytes);
}

static void try_pair(const char *subject, void *allocate, void *release, uintptr_t argument)
{
    uint64_t address = 0;
    size_t bytes = next_size();
    int status =
        allocate && release ? ((allocator *)allocate)(&address, bytes, argument) : LACKS_FUNCTION;
    tell(subject, status ? status : ((releaser *)release)(address, NULL), bytes);
}

static void *resolve(const char *name)
{
    void *function = NULL;
    return CALL("cuGetProcAddress", (const char *, void **, int, uint64_t), name, &function,
                CUDA_11_8, 0)
               ? NULL
               : function;
}

static void try_virtual_memory(void)
{
    /* CUmemAllocationProp: pinned, on device 0. */
    struct {
        int type, handle_types, location_type, location;
        uint64_t rest[2];
    } properties = {1, 0, 1, 0, {0}};
    uint64_t handle;
    size_t bytes = next_size();
    int status =
        CALL("cuMemCreate", (uint64_t *, size_t, void *, uint64_t), &handle, bytes, &properties, 0);
    tell("Virtual memory", status ? status : CALL("cuMemRelease", (uint64_t), handle), bytes);
}

static void try_runtimes(void)
{
    static const char *const versions[] = {"13", "12", "11.0"};
    bool is_found = false;
    for (size_t i = 0; i < COUNT(versions); i++) {
        void *runtime = dlopen(format("libcudart.so.%s", versions[i]), RTLD_NOW);
        if (runtime)
            try_pair(format("CUDA runtime %.2s", versions[i]), dlsym(runtime, "cudaMalloc"),
                     dlsym(runtime, "cudaFree"), 0);
        is_found |= runtime != NULL;
    }
    if (!is_found)
        puts("absent CUDA runtime: none is on the library path; programs bring their own");
}

static void try_routes(void)
{
    void *context;
    int status;
    if ((status = CALL("cuInit", (unsigned), 0)) ||
        (status = CALL("cuDevicePrimaryCtxRetain", (void **, int), &context, 0)) ||
        (status = CALL("cuCtxSetCurrent", (void *), context))) {
        printf("warning Allocations: not tried, since GPU 0 %s (error %d)\n",
               status == 2 ? "is full" : "gives no CUDA context", status);
        return;
    }
    try_pair("Linked driver", cuMemAlloc_v2, cuMemFree_v2, 0);
    try_pair("dlsym", dlsym(library, "cuMemAlloc_v2"), dlsym(library, "cuMemFree_v2"), 0);
    try_pair("cuGetProcAddress", resolve("cuMemAlloc"), resolve("cuMemFree"), 0);
    try_pair("Managed memory", resolve("cuMemAllocManaged"), resolve("cuMemFree"), 1);
    try_pair("Stream-ordered pool", resolve("cuMemAllocAsync"), resolve("cuMemFreeAsync"), 0);
    try_pair("Pinned host memory", resolve("cuMemHostAlloc"), resolve("cuMemFreeHost"), 0);
    try_virtual_memory();
    try_runtimes();
}

int doctor_probe(const char *name)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) {
        puts("absent Driver: libcuda.so.1 is missing; traces can be read here, but not made");
    } else if (!strcmp(name, "routes")) {
        try_routes();
    } else {
        describe_gpus();
        describe_nvml();
    }
    return 0;
}
