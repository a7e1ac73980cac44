/* Starts the driver and describes its devices, which have a card's figures and any size. */
#include <pthread.h>

#include "../common/card.h"
#include "../common/integrated.h"
#include "driver.h"
#include "recent.h"

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct sim_books *books;
static enum {
    FRESH,
    STARTED,
    FORKED,
    EXITING
} state;
static int visible[SIM_MAX_GPUS];
static int visible_count;

/* Indexed by CUdevice_attribute; what is not listed is 0. */
static const int attributes[148] = {
    [1] = 1024,       /* threads in a block */
    [2] = 1024,       /* block x */
    [3] = 1024,       /* block y */
    [4] = 64,         /* block z */
    [5] = INT32_MAX,  /* grid x */
    [6] = 65535,      /* grid y */
    [7] = 65535,      /* grid z */
    [8] = 49152,      /* shared memory of a block */
    [9] = 65536,      /* constant memory */
    [10] = 32,        /* warp size */
    [11] = INT32_MAX, /* pitch */
    [12] = 65536,     /* registers of a block */
    [13] = 1410000,   /* clock, kHz */
    [14] = 512,       /* texture alignment */
    [19] = 1,         /* can map host memory */
    [31] = 1,         /* concurrent kernels */
    [36] = 1215000,   /* memory clock, kHz */
    [37] = 5120,      /* memory bus, bits */
    [38] = 40 << 20,  /* L2 cache */
    [40] = 3,         /* copy engines */
    [41] = 1,         /* unified addressing */
    [51] = 32,        /* texture pitch alignment */
    [78] = 1,         /* stream priorities */
    [82] = 65536,     /* registers of a multiprocessor */
    [83] = 1,         /* managed memory */
    [89] = 1,         /* concurrent managed access */
    [95] = 1,         /* cooperative launch */
    [99] = 1,         /* host registration */
    [102] = 1,        /* virtual memory management */
    [103] = 1,        /* file descriptor handles */
    [106] = 32,       /* blocks of a multiprocessor */
    [111] = 1024,     /* reserved shared memory of a block */
    [115] = 1,        /* memory pools */
    [141] = 1,        /* virtual memory management on the host */
    [142] = 1,        /* memory pools on the host */
};

static int attribute_of(int gpu, size_t index)
{
    enum {
        MULTIPROCESSORS = 16,
        INTEGRATED = 18,
        PCI_BUS = 33,
        MULTIPROCESSOR_THREADS = 39,
        MAJOR = 75,
        MINOR = 76,
        MULTIPROCESSOR_SHARED_BYTES = 81,
        OPT_IN_SHARED_BYTES = 97,
    };
    switch (index) {
    case MULTIPROCESSORS:
        return card_multiprocessors();
    case INTEGRATED:
        return integrated_is(gpu);
    case PCI_BUS:
        return FIRST_PCI_BUS + gpu;
    case MULTIPROCESSOR_THREADS:
        return card_threads();
    case MAJOR:
        return card_capability() / 10;
    case MINOR:
        return card_capability() % 10;
    case MULTIPROCESSOR_SHARED_BYTES:
        return card_shared_bytes();
    case OPT_IN_SHARED_BYTES:
        return card_shared_bytes() - (card_capability() >= 80 ? 1024 : 0);
    default:
        return attributes[index];
    }
}

CUresult driver_lock(void)
{
    pthread_mutex_lock(&lock);
    REQUIRE(state != EXITING, DEINITIALIZED);
    return state == STARTED ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

void driver_unlock(const CUresult *unused)
{
    (void)unused;
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    state = FORKED;
    ledger_leave();
}

/* Exit handlers registered before cuInit, and all destructors, find the driver gone. */
static void shut_down(void)
{
    driver_lock();
    state = EXITING;
    driver_unlock(NULL);
}

/* Returns the GPU that an index or the start of a UUID names, or -1. */
static int gpu_named(const char *name, size_t length)
{
    int found = -1;
    for (int gpu = 0; gpu < (int)books->gpu_count; gpu++) {
        char uuid[UUID_TEXT_BYTES];
        ledger_gpu_uuid_text(gpu, uuid);
        if (length == 1 ? *name == '0' + gpu : length > 4 && strncmp(name, uuid, length) == 0) {
            if (found >= 0)
                return -1;
            found = gpu;
        }
    }
    return found;
}

/* As NVIDIA documents, the list ends at the first entry that names no GPU. */
static CUresult choose_visible_gpus(void)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    list = list ? list : "0,1,2,3,4,5,6,7";
    unsigned seen = 0;
    for (visible_count = 0; *list;) {
        size_t length = strcspn(list, ",");
        int gpu = gpu_named(list, length);
        if (gpu < 0)
            break;
        REQUIRE(!(seen & 1U << gpu), INVALID_DEVICE);
        seen |= 1U << gpu;
        visible[visible_count++] = gpu;
        list += length + (list[length] == ',');
    }
    return visible_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

static CUresult start(void)
{
    books = ledger_open();
    REQUIRE(books, OPERATING_SYSTEM);
    TRY(choose_visible_gpus());
    REQUIRE(ledger_join(), OPERATING_SYSTEM);
    pthread_atfork(NULL, NULL, after_fork_in_child);
    atexit(shut_down);
    state = STARTED;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    REQUIRE(flags == 0, INVALID_VALUE);
    CUresult result = driver_lock();
    if (state == FRESH)
        result = start();
    driver_unlock(NULL);
    return result;
}

CUresult cuDriverGetVersion(int *version)
{
    REQUIRE(version, INVALID_VALUE);
    *version = ledger_driver_version();
    return CUDA_SUCCESS;
}

CUresult device_check(CUdevice device)
{
    return device >= 0 && device < visible_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

int device_gpu(CUdevice device)
{
    return visible[device];
}

CUdevice location_device(CUmemLocation location)
{
    return (int)location.type == LOCATION_LOCALITY_DOMAIN ? location.id & 0xff : location.id;
}

CUresult location_gpu(CUmemLocation location, int *gpu)
{
    if (location.type == CU_MEM_LOCATION_TYPE_HOST ||
        location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA) {
        *gpu = SIM_HOST;
        return CUDA_SUCCESS;
    }
    bool is_domain =
        (int)location.type == LOCATION_LOCALITY_DOMAIN && ledger_driver_version() >= 13040;
    REQUIRE(location.type == CU_MEM_LOCATION_TYPE_DEVICE || is_domain, INVALID_VALUE);
    TRY(device_check(location_device(location)));
    *gpu = device_gpu(location_device(location));
    return CUDA_SUCCESS;
}

static CUresult check_query(const void *answer, CUdevice device)
{
    REQUIRE(answer, INVALID_VALUE);
    return device_check(device);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER();
    TRY(check_query(device, ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER();
    REQUIRE(count, INVALID_VALUE);
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    ENTER();
    TRY(check_query(name, device));
    REQUIRE(length > 0, INVALID_VALUE);
    ledger_gpu_name(visible[device], name, length);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    ENTER();
    TRY(check_query(uuid, device));
    ledger_gpu_uuid(visible[device], (unsigned char *)uuid->bytes);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int length, CUdevice device)
{
    ENTER();
    TRY(check_query(id, device));
    REQUIRE(length > 0, INVALID_VALUE);
    snprintf(id, length, "0000:%02X:00.0", FIRST_PCI_BUS + visible[device]);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ENTER();
    TRY(check_query(value, device));
    size_t index = attribute;
    REQUIRE(index > 0 && index < sizeof attributes / sizeof *attributes, INVALID_VALUE);
    *value = attribute_of(visible[device], index);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    ENTER();
    TRY(check_query(bytes, device));
    *bytes = books->total_bytes[visible[device]];
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    ENTER();
    CUcontext context;
    TRY(context_current(&context));
    int gpu = visible[context->device];
    if (free_bytes)
        *free_bytes = ledger_free_bytes(gpu);
    if (total_bytes)
        *total_bytes = books->total_bytes[gpu];
    return CUDA_SUCCESS;
}
