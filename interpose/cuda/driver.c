/* Asks the driver what the hooks' own arguments do not tell. docs/development/hardware.md says
 * which of these calls are safe when. */
#include "interpose/cuda/driver.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "interpose/base/at_fork.h"
#include "interpose/base/loader.h"
#include "interpose/base/thread.h"
#include "interpose/cuda/cuda_types.h"
#include "interpose/cuda/driver_queries.h"
#include "interpose/cuda/nvml.h"
#include "interpose/journal/journal.h"
#include "interpose/sampler/sampler.h"
#include "interpose/stacks/intern.h"

#define MEMBER(base, suffix, version, parameters) int(*_Atomic base##suffix) parameters;
static struct {
    QUERIES(MEMBER)
} cu;

static _Atomic bool is_resolved;
static _Atomic uint64_t searched_loads;
static _Atomic uint64_t described_devices HOT;
static pthread_mutex_t describe_lock;

/* GCC reads an atomic pointer plainly if it is called at once. */
#define CALL(name, ...) atomic_load (&cu.name)(__VA_ARGS__)
/* Returns whether the driver has the function, and it succeeded. */
#define ASK(name, ...) (driver_prepare(), cu.name && !CALL(name, __VA_ARGS__))

static void *find(const char *library, const char *name, const char *base, int version)
{
    void *function = loader_find_in(library, name, NULL);
    int (*resolver)(const char *, void **, int, uint64_t, int *) = NULL;
    int status;
    if (!function)
        resolver = loader_find_in(library, "cuGetProcAddress_v2", NULL);
    if (resolver && resolver(base, &function, version, CU_LOOKUP_LEGACY_STREAM, &status))
        return NULL;
    return function;
}

/* No lock: threads that race here store the same values. */
void driver_prepare(void)
{
    if (is_resolved)
        return;
    uint64_t loads = loader_counts().loads;
    if (searched_loads == loads)
        return;
    void *anchor = loader_find_in("libcuda.so.1", "cuInit", NULL);
    if (!anchor)
        anchor = loader_find_anywhere("cuInit", NULL);
    if (!anchor) {
        searched_loads = loads;
        return;
    }
    const char *library = loader_path_of(anchor);
#define RESOLVE(base, suffix, version, parameters) \
    cu.base##suffix = (int(*) parameters)find(library, #base #suffix, #base, version);
    QUERIES(RESOLVE)
    is_resolved = true;
}

/* In the default mode some queries destroy a capture, even another thread's. */
static int relax(void)
{
    int mode = CU_RELAXED_CAPTURE;
    return ASK(cuThreadExchangeStreamCaptureMode, &mode) ? mode : -1;
}

static bool restore(int mode, bool result)
{
    if (mode >= 0)
        CALL(cuThreadExchangeStreamCaptureMode, &mode);
    return result;
}

uint32_t driver_device(void)
{
    int device;
    bool is_known = ASK(cuCtxGetDevice, &device) && device >= 0 && device < VLMT_MAX_DEVICES;
    return is_known ? (uint32_t)device : thread.device;
}

uint32_t driver_valid_device(int device)
{
    return device >= 0 && device < VLMT_MAX_DEVICES ? (uint32_t)device : driver_device();
}

void *driver_context(void)
{
    void *context;
    return ASK(cuCtxGetCurrent, &context) ? context : NULL;
}

static struct visible_gpu ask_about(int device)
{
    struct visible_gpu gpu = {0};
    char name[256] = "";
    size_t total_bytes;
    uint8_t bytes[16];
    if (ASK(cuDeviceGetName, name, sizeof name - 1, device))
        gpu.name = intern_string(name);
    if (ASK(cuDeviceTotalMem_v2, &total_bytes, device))
        gpu.total_bytes = total_bytes;
    if (ASK(cuDeviceGetUuid_v2, bytes, device) || ASK(cuDeviceGetUuid, bytes, device)) {
        char *next = stpcpy(gpu.uuid_text, "GPU");
        for (int i = 0; i < 16; i++)
            next += sprintf(next, "%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                            bytes[i]);
        gpu.uuid = intern_string(gpu.uuid_text);
    }
    return gpu;
}

static void start_sampler(void)
{
    int count;
    if (!ASK(cuDeviceGetCount, &count) || count < 0)
        count = 0;
    count = count < VLMT_MAX_DEVICES ? count : VLMT_MAX_DEVICES;
    struct visible_gpu *gpus = calloc((size_t)count + 1, sizeof *gpus);
    for (int device = 0; gpus && device < count; device++)
        gpus[device] = ask_about(device);
    if (gpus)
        sampler_start(&nvml_monitor, gpus, (uint32_t)count);
    free(gpus);
}

static bool is_integrated(int device)
{
    int value = 0, mode = relax();
    return restore(mode, ASK(cuDeviceGetAttribute, &value, CU_DEVICE_INTEGRATED, device)) && value;
}

bool driver_is_described(int device)
{
    return device >= 0 && device < VLMT_MAX_DEVICES && described_devices >> device & 1;
}

void driver_describe(uint32_t device)
{
    uint64_t bit = (uint64_t)1 << device;
    if (described_devices & bit)
        return;
    struct visible_gpu gpu = ask_about((int)device);
    bool shares_memory = is_integrated((int)device);

    pthread_mutex_lock(&describe_lock);
    uint64_t before = described_devices;
    if (!(before & bit))
        JOURNAL(VLMT_DEVICE, device, device, gpu.total_bytes, gpu.uuid, gpu.name, shares_memory);
    described_devices |= bit;
    pthread_mutex_unlock(&describe_lock);

    sampler_watch(device);
    if (!before)
        start_sampler();
}

bool driver_read_memory(size_t *free_bytes, size_t *total_bytes)
{
    int mode = relax();
    return restore(mode, ASK(cuMemGetInfo_v2, free_bytes, total_bytes));
}

bool driver_read_pool(void *pool, uint64_t *reserved_bytes)
{
    if (!cu.cuMemPoolGetAttribute)
        return false;
    int mode = relax();
    return restore(mode,
                   !CALL(cuMemPoolGetAttribute, pool, CU_POOL_RESERVED_BYTES, reserved_bytes));
}

bool driver_read_graph_memory(uint32_t device, uint64_t *reserved_bytes)
{
    int mode = relax();
    return restore(mode, ASK(cuDeviceGetGraphMemAttribute, (int)device, CU_GRAPH_RESERVED_BYTES,
                             reserved_bytes));
}

void *driver_current_pool(uint32_t device)
{
    void *pool;
    return ASK(cuDeviceGetMemPool, &pool, (int)device) ? pool : NULL;
}

/* cuStreamGetDevice would be shorter, but it destroys a capture even in relaxed mode. */
void *driver_stream_context(void *stream)
{
    void *context;
    return ASK(cuStreamGetCtx, stream, &context) ? context : NULL;
}

int driver_pointer_device(uint64_t address)
{
    int device = -1, mode = relax();
    return restore(mode, ASK(cuPointerGetAttribute, &device, CU_POINTER_DEVICE, address)) ? device
                                                                                          : -1;
}

int driver_is_capturing(void *stream)
{
    int status;
    return ASK(cuStreamIsCapturing, stream, &status) ? status != 0 : -1;
}

int driver_is_primary_active(uint32_t device)
{
    unsigned flags;
    int is_active;
    return ASK(cuDevicePrimaryCtxGetState, (int)device, &flags, &is_active) ? is_active : -1;
}

AT_FORK_RESET(described_devices);
AT_FORK_RESET(describe_lock);
