/* Calls NVML, through the oldest forms of its functions, whose layouts never changed. */
#include "interpose/cuda/nvml.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "interpose/base/loader.h"
#include "interpose/facts/process_info.h"

struct memory {
    unsigned long long total, free, used;
};

/* The _v2 functions add two 32-bit ids. */
struct process {
    unsigned pid;
    unsigned long long bytes;
};

typedef int list_function(void *device, unsigned *count, void *entries);

enum {
    LISTS = 3,
    ROOM = 1024,
    MAX_ENTRY_BYTES = 32
};

static struct {
    int (*device_by_uuid)(const char *uuid, void **device);
    int (*read_memory)(void *device, struct memory *memory);
    struct list {
        list_function *read;
        size_t entry_bytes;
    } lists[LISTS];
} nvml;

static struct list find_list(void *library, const char *kind)
{
    char name[64];
    int length = snprintf(name, sizeof name, "nvmlDeviceGet%sRunningProcesses", kind);
    struct list list = {(list_function *)loader_find(library, name, NULL), sizeof(struct process)};
    for (int version = 2; !list.read && version <= 3; version++) {
        snprintf(name + length, sizeof name - (size_t)length, "_v%d", version);
        list = (struct list){(list_function *)loader_find(library, name, NULL),
                             sizeof(struct process) + 8};
    }
    return list;
}

static void record_version(void *library)
{
    char text[128] = "nvidia-driver ";
    int (*read)(char *, unsigned) = loader_find(library, "nvmlSystemGetDriverVersion", NULL);
    if (read && !read(text + strlen(text), 96))
        process_info_record_fact("package", text);
}

static const char *open_library(void)
{
    void *library = loader_open("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return "libnvidia-ml.so.1 is missing";
    int (*start)(void) = (int (*)(void))loader_find(library, "nvmlInit_v2", NULL);
    nvml.device_by_uuid = loader_find(library, "nvmlDeviceGetHandleByUUID", NULL);
    nvml.read_memory = loader_find(library, "nvmlDeviceGetMemoryInfo", NULL);
    nvml.lists[0] = find_list(library, "Compute");
    nvml.lists[1] = find_list(library, "Graphics");
    nvml.lists[2] = find_list(library, "MPSCompute");
    if (!start || !nvml.device_by_uuid || start())
        return "it does not start";
    record_version(library);
    return NULL;
}

/* CUDA's UUID does not tell a MIG instance from a whole GPU. */
static void *find_device(const char *uuid)
{
    void *device;
    char instance[64];
    if (!*uuid)
        return NULL;
    snprintf(instance, sizeof instance, "MIG%s", uuid + strlen("GPU"));
    return !nvml.device_by_uuid(uuid, &device) || !nvml.device_by_uuid(instance, &device) ? device
                                                                                          : NULL;
}

static bool read_free(void *device, uint64_t *free_bytes)
{
    struct memory memory;
    if (!nvml.read_memory || nvml.read_memory(device, &memory))
        return false;
    *free_bytes = memory.free;
    return true;
}

/* A process that both computes and draws is in two lists, with its whole use in each. */
static int merge(struct gpu_process *processes, int count, int limit, struct process entry)
{
    uint64_t bytes = entry.bytes == ~0ULL ? 0 : entry.bytes;
    int at = 0;
    while (at < count && processes[at].pid != entry.pid)
        at++;
    if (at < count && bytes > processes[at].bytes)
        processes[at].bytes = bytes;
    else if (at == count && count < limit)
        processes[count++] = (struct gpu_process){entry.pid, bytes};
    return count;
}

static int read_processes(void *device, struct gpu_process *processes, int limit)
{
    char *entries = malloc(ROOM * MAX_ENTRY_BYTES);
    int count = entries ? 0 : -1;
    for (int i = 0; i < LISTS && count >= 0; i++) {
        const struct list *list = &nvml.lists[i];
        unsigned listed = ROOM;
        if (!list->read || list->read(device, &listed, entries) || listed > ROOM) {
            count = i ? count : -1; /* only the first list is essential */
            continue;
        }
        for (unsigned j = 0; j < listed; j++)
            count = merge(processes, count, limit,
                          *(struct process *)(entries + j * list->entry_bytes));
    }
    free(entries);
    return count;
}

const struct gpu_monitor nvml_monitor = {"NVML", open_library, find_device, read_free,
                                         read_processes};
