/* Measures how NVML charges memory: to which process id, for a context, for virtual memory, and for
 * memory that a second process imports. */
#include "probe.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The toolkit need not have nvml.h. */
struct nvml_memory {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

struct nvml_process {
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
};

static const size_t block_bytes = 64 * MIB;
static void *nvml, *device;

static void *nvml_function(const char *name)
{
    void *function = dlsym(nvml, name);
    REQUIRE(function);
    return function;
}

static void open_nvml(void)
{
    CUuuid uuid;
    char name[48] = "GPU", *end = name + 3;
    MUST(cuInit(0));
    MUST(cuDeviceGetUuid(&uuid, 0));
    for (int index = 0; index < 16; index++) {
        int starts_group = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
        end += sprintf(end, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid.bytes[index]);
    }
    nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    REQUIRE(nvml);
    int (*start)(void) = nvml_function("nvmlInit_v2");
    int (*find)(const char *, void **) = nvml_function("nvmlDeviceGetHandleByUUID");
    MUST(start());
    MUST(find(name, &device));
}

static struct nvml_memory device_memory(void)
{
    int (*query)(void *, struct nvml_memory *) = nvml_function("nvmlDeviceGetMemoryInfo_v2");
    struct nvml_memory memory = {.version = 2 << 24 | sizeof memory};
    MUST(query(device, &memory));
    return memory;
}

/* Prints the device's used bytes, and this process's (-1 if it is not listed). */
static void charged(const char *name)
{
    int (*list)(void *, unsigned *, struct nvml_process *) =
        nvml_function("nvmlDeviceGetComputeRunningProcesses_v2");
    struct nvml_process processes[64];
    unsigned count = COUNT(processes);
    long long own_bytes = -1;
    MUST(list(device, &count, processes));
    for (unsigned index = 0; index < count; index++)
        if (processes[index].pid == (unsigned)getpid())
            own_bytes = (long long)processes[index].bytes;
    fact(own_bytes, "%s.process", name);
    fact((long long)device_memory().used, "%s.device", name);
}

static int import_from(const char *descriptor)
{
    CUmemGenericAllocationHandle handle;
    enter_primary_context();
    charged("importer.before");
    MUST(cuMemImportFromShareableHandle(&handle, (void *)strtol(descriptor, NULL, 10),
                                        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    map_writable(reserve_addresses(block_bytes), block_bytes, handle);
    charged("importer.after");
    return 0;
}

static void run_importer(const char *program, int descriptor)
{
    char number[16];
    int status;
    snprintf(number, sizeof number, "%d", descriptor);
    MUST(fcntl(descriptor, F_SETFD, 0));
    pid_t child = fork();
    if (child == 0) {
        execl(program, program, number, (char *)NULL);
        _exit(127);
    }
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void share_virtual_memory(const char *program)
{
    CUmemAllocationProp place = on_first_device();
    CUmemGenericAllocationHandle handle;
    int descriptor;
    place.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    MUST(cuMemCreate(&handle, block_bytes, &place, 0));
    charged("vmm");
    MUST(cuMemExportToShareableHandle(&descriptor, handle, place.requestedHandleTypes, 0));
    run_importer(program, descriptor);
    MUST(cuMemRelease(handle));
    charged("released_while_exported");
    close(descriptor);
    charged("descriptor_closed");
}

int main(int argc, char **argv)
{
    open_nvml();
    if (argc > 1)
        return import_from(argv[1]);

    size_t total_bytes;
    MUST(cuDeviceTotalMem(&total_bytes, 0));
    fact((long long)total_bytes, "cuda.total");
    fact((long long)device_memory().total, "nvml.total");
    fact((long long)device_memory().reserved, "nvml.reserved");
    charged("initialised");
    enter_primary_context();
    charged("context");
    fact(free_bytes(), "cuda.free");
    fact((long long)device_memory().free, "nvml.free");

    CUdeviceptr memory;
    MUST(cuMemAlloc(&memory, block_bytes));
    charged("plain");
    share_virtual_memory(argv[0]);
    MUST(cuMemAllocManaged(&memory, block_bytes, CU_MEM_ATTACH_GLOBAL));
    MUST(cuMemsetD8(memory, 1, block_bytes));
    MUST(cuCtxSynchronize());
    charged("managed");
    return 0;
}
