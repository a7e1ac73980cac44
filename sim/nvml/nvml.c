/* The simulated NVML: every GPU of the machine, whatever CUDA_VISIBLE_DEVICES says, from the books.
 */
#include <pthread.h>

#include "../common/card.h"
#include "../common/integrated.h"
#include "../common/ledger.h"

enum nvml_result {
    NVML_SUCCESS = 0,
    NVML_ERROR_UNINITIALIZED = 1,
    NVML_ERROR_INVALID_ARGUMENT = 2,
    NVML_ERROR_NOT_SUPPORTED = 3,
    NVML_ERROR_NOT_FOUND = 6,
    NVML_ERROR_INSUFFICIENT_SIZE = 7,
    NVML_ERROR_DRIVER_NOT_LOADED = 9,
    NVML_ERROR_ARGUMENT_VERSION_MISMATCH = 25,
};

struct memory_v1 {
    unsigned long long total, free, used;
};

struct memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

/* The first form of the process lists ends after `used_bytes`. */
struct process_v2 {
    unsigned pid;
    unsigned long long used_bytes;
    unsigned gpu_instance, compute_instance;
};
enum {
    PROCESS_V1_BYTES = 16
};

/* A device handle points at the GPU's size in the books. */
typedef const uint64_t *nvml_device;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct sim_books *books;
static _Atomic unsigned references;

#define REQUIRE(condition, error)      \
    do {                               \
        if (!(condition))              \
            return NVML_ERROR_##error; \
    } while (0)

#define REQUIRE_DEVICE(device, answer)                              \
    do {                                                            \
        REQUIRE(references, UNINITIALIZED);                         \
        REQUIRE(gpu_of(device) >= 0 && (answer), INVALID_ARGUMENT); \
    } while (0)

static int gpu_of(nvml_device device)
{
    for (int gpu = 0; gpu < (int)books->gpu_count; gpu++)
        if (device == &books->total_bytes[gpu])
            return gpu;
    return -1;
}

static enum nvml_result give_text(char *to, unsigned size, const char *text)
{
    REQUIRE(strlen(text) < size, INSUFFICIENT_SIZE);
    memcpy(to, text, strlen(text) + 1);
    return NVML_SUCCESS;
}

enum nvml_result nvmlInit_v2(void)
{
    pthread_mutex_lock(&lock);
    books = ledger_open();
    pthread_mutex_unlock(&lock);
    REQUIRE(books, DRIVER_NOT_LOADED);
    references++;
    return NVML_SUCCESS;
}

/* PyTorch counts the GPUs through this one, so as not to start CUDA before a fork. */
enum nvml_result nvmlInit(void)
{
    return nvmlInit_v2();
}

enum nvml_result nvmlInitWithFlags(unsigned flags)
{
    (void)flags;
    return nvmlInit_v2();
}

enum nvml_result nvmlShutdown(void)
{
    REQUIRE(references, UNINITIALIZED);
    references--;
    return NVML_SUCCESS;
}

const char *nvmlErrorString(enum nvml_result result)
{
    return result == NVML_SUCCESS ? "Success" : "Error in the simulated NVML";
}

enum nvml_result nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    REQUIRE(references, UNINITIALIZED);
    return give_text(version, size, "580.0.0");
}

enum nvml_result nvmlSystemGetCudaDriverVersion_v2(int *version)
{
    REQUIRE(version, INVALID_ARGUMENT);
    *version = ledger_driver_version();
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetCount_v2(unsigned *count)
{
    REQUIRE(references, UNINITIALIZED);
    REQUIRE(count, INVALID_ARGUMENT);
    *count = books->gpu_count;
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml_device *device)
{
    REQUIRE(references, UNINITIALIZED);
    REQUIRE(device && index < books->gpu_count, INVALID_ARGUMENT);
    *device = &books->total_bytes[index];
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetHandleByUUID(const char *uuid, nvml_device *device)
{
    REQUIRE(references, UNINITIALIZED);
    REQUIRE(uuid, INVALID_ARGUMENT);
    for (int gpu = 0; gpu < (int)books->gpu_count; gpu++) {
        char text[UUID_TEXT_BYTES];
        ledger_gpu_uuid_text(gpu, text);
        if (strcmp(text, uuid) == 0)
            return nvmlDeviceGetHandleByIndex_v2(gpu, device);
    }
    return NVML_ERROR_NOT_FOUND;
}

enum nvml_result nvmlDeviceGetHandleByPciBusId_v2(const char *id, nvml_device *device)
{
    REQUIRE(references, UNINITIALIZED);
    const char *bus = id ? strchr(id, ':') : NULL;
    REQUIRE(bus, INVALID_ARGUMENT);
    unsigned long gpu = strtoul(bus + 1, NULL, 16) - FIRST_PCI_BUS;
    REQUIRE(gpu < books->gpu_count, NOT_FOUND);
    return nvmlDeviceGetHandleByIndex_v2(gpu, device);
}

enum nvml_result nvmlDeviceGetIndex(nvml_device device, unsigned *index)
{
    REQUIRE_DEVICE(device, index);
    *index = gpu_of(device);
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetName(nvml_device device, char *name, unsigned size)
{
    REQUIRE_DEVICE(device, name);
    char text[64];
    ledger_gpu_name(gpu_of(device), text, sizeof text);
    return give_text(name, size, text);
}

enum nvml_result nvmlDeviceGetUUID(nvml_device device, char *uuid, unsigned size)
{
    REQUIRE_DEVICE(device, uuid);
    char text[UUID_TEXT_BYTES];
    ledger_gpu_uuid_text(gpu_of(device), text);
    return give_text(uuid, size, text);
}

enum nvml_result nvmlDeviceGetCudaComputeCapability(nvml_device device, int *major, int *minor)
{
    REQUIRE_DEVICE(device, major && minor);
    *major = card_capability() / 10;
    *minor = card_capability() % 10;
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetMemoryInfo(nvml_device device, struct memory_v1 *memory)
{
    REQUIRE_DEVICE(device, memory);
    REQUIRE(!integrated_is(gpu_of(device)), NOT_SUPPORTED);
    memory->total = *device + card_reserved_bytes();
    memory->used = ledger_used_bytes(gpu_of(device)) + card_reserved_bytes();
    memory->free = memory->total - memory->used;
    return NVML_SUCCESS;
}

enum nvml_result nvmlDeviceGetMemoryInfo_v2(nvml_device device, struct memory_v2 *memory)
{
    REQUIRE_DEVICE(device, memory);
    REQUIRE(!integrated_is(gpu_of(device)), NOT_SUPPORTED);
    REQUIRE(memory->version == (sizeof *memory | 2U << 24), ARGUMENT_VERSION_MISMATCH);
    memory->total = *device + card_reserved_bytes();
    memory->reserved = card_reserved_bytes();
    memory->used = ledger_used_bytes(gpu_of(device));
    memory->free = *device - memory->used;
    return NVML_SUCCESS;
}

static enum nvml_result list_processes(nvml_device device, unsigned *count, char *entries,
                                       size_t entry_bytes)
{
    REQUIRE_DEVICE(device, count && (entries || !*count));
    unsigned room = *count;
    *count = 0;
    for (uint64_t i = 0; i < books->process_count; i++) {
        const struct sim_process *process = &books->processes[i];
        uint64_t used_bytes = process->devices[gpu_of(device)].physical_bytes;
        if (!used_bytes || !ledger_is_alive(process))
            continue;
        const char *offset = getenv("SIM_NVML_PID_OFFSET"); /* a container sees the host's pids */
        struct process_v2 entry = {process->pid + (offset ? strtoul(offset, NULL, 10) : 0),
                                   used_bytes, UINT32_MAX, UINT32_MAX};
        if (*count < room)
            memcpy(entries + *count * entry_bytes, &entry, entry_bytes);
        ++*count;
    }
    return *count <= room ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

static enum nvml_result list_none(nvml_device device, unsigned *count, char *entries,
                                  size_t entry_bytes)
{
    (void)entries, (void)entry_bytes;
    REQUIRE_DEVICE(device, count);
    *count = 0;
    return NVML_SUCCESS;
}

#define PROCESS_LIST(name, list, entry_bytes)                                 \
    enum nvml_result name(nvml_device device, unsigned *count, void *entries) \
    {                                                                         \
        return list(device, count, entries, entry_bytes);                     \
    }

#define PROCESS_LISTS(name, list)                            \
    PROCESS_LIST(name, list, PROCESS_V1_BYTES)               \
    PROCESS_LIST(name##_v2, list, sizeof(struct process_v2)) \
    PROCESS_LIST(name##_v3, list, sizeof(struct process_v2))

PROCESS_LISTS(nvmlDeviceGetComputeRunningProcesses, list_processes)
PROCESS_LISTS(nvmlDeviceGetGraphicsRunningProcesses, list_none)
PROCESS_LISTS(nvmlDeviceGetMPSComputeRunningProcesses, list_none)

/* The simulated GPUs have no NVLink; PyTorch needs these two to exist. */

enum nvml_result nvmlDeviceGetNvLinkRemoteDeviceType(nvml_device device, unsigned link, int *type)
{
    (void)link;
    REQUIRE_DEVICE(device, type);
    return NVML_ERROR_NOT_SUPPORTED;
}

enum nvml_result nvmlDeviceGetNvLinkRemotePciInfo_v2(nvml_device device, unsigned link, void *pci)
{
    (void)link;
    REQUIRE_DEVICE(device, pci);
    return NVML_ERROR_NOT_SUPPORTED;
}
