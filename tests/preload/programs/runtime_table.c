/* Starts NVIDIA's own runtime and prints where the function pointers that it stored lead, one
 * `OFFSET FILE SYMBOL` a line. The runtime fails on a simulated driver, but after its look-ups. */
#include "check.h"
#include <dlfcn.h>
#include <link.h>
#include <sim_cuda.h>
#include <string.h>

static void print_pointers(ElfW(Addr) base, const ElfW(Phdr) * segment)
{
    size_t first = (segment->p_vaddr + sizeof(void *) - 1) / sizeof(void *) * sizeof(void *);
    size_t end = segment->p_vaddr + segment->p_memsz;
    for (size_t offset = first; offset + sizeof(void *) <= end; offset += sizeof(void *)) {
        void *pointer = *(void **)(base + offset);
        Dl_info target;
        if (pointer && dladdr(pointer, &target))
            printf("%zu %s %s\n", offset, basename(target.dli_fname),
                   target.dli_saddr == pointer ? target.dli_sname : "-");
    }
}

/* The program comes first, and holds the runtime unless a libcudart follows. */
static int find_runtime(struct dl_phdr_info *object, size_t size, void *found)
{
    (void)size;
    if (!((struct dl_phdr_info *)found)->dlpi_phdr || strstr(object->dlpi_name, "libcudart"))
        *(struct dl_phdr_info *)found = *object;
    return 0;
}

int main(void)
{
    int count;
    struct dl_phdr_info runtime = {0};
    REQUIRE(dlopen("libcuda.so.1", RTLD_NOW)); /* keeps it loaded when the runtime gives up */
    cudaGetDeviceCount(&count);
    dl_iterate_phdr(find_runtime, &runtime);
    for (int index = 0; index < runtime.dlpi_phnum; index++)
        if (runtime.dlpi_phdr[index].p_type == PT_LOAD && (runtime.dlpi_phdr[index].p_flags & PF_W))
            print_pointers(runtime.dlpi_addr, &runtime.dlpi_phdr[index]);
    return 0;
}
